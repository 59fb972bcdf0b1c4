# wait_for_connections SECONDS SOCKETS FORWARDED: waits until none has been open for two seconds, or the time is up.
# The patterns match the kernel's lists of its own sockets, and of those that it forwards, as to a container.
wait_for_connections() {
  deadline=$(($(date +%s) + $1))
  quiet=0
  while [ "$quiet" -lt 10 ]; do
    if grep -qsE "$2" /proc/net/tcp /proc/net/tcp6 || grep -qsE "$3" /proc/net/nf_conntrack; then
      quiet=0
    else
      quiet=$((quiet + 1))
    fi
    if [ "$(date +%s)" -ge "$deadline" ]; then
      break
    fi
    sleep 0.2
  done
}
