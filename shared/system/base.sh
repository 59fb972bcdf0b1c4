# Errors, outputs and addresses, on any Linux.

export LC_ALL=C.UTF-8
PATH=$PATH:/usr/sbin:/sbin

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# output KEY VALUE
output() {
  printf '%s=%s\n' "$1" "$2" >>"$PROVISIONING_OUTPUT"
}

in_container() {
  [ -e /etc/provisioning-container ] || systemd-detect-virt --quiet --container
}

# listen_address [private | public | loopback | all | ADDRESS]
# A server with no private address gets loopback, so that nothing is exposed unasked.
listen_address() {
  case ${1:-private} in
    private) echo "${PROVISIONING_PRIVATE_IP:-127.0.0.1}" ;;
    public) echo "${PROVISIONING_PUBLIC_IP:?this server has no public address to listen on}" ;;
    loopback) echo 127.0.0.1 ;;
    all) echo 0.0.0.0 ;;
    *) printf '%s\n' "$1" ;;
  esac
}
