# The settings of the running Redis, which CONFIG SET changes without touching a file.

# What live_settings printed at the end of the last install.
LOADED=/var/lib/provisioning-redis/v1/loaded

redis() {
  REDISCLI_AUTH=$VAR_PASSWORD timeout 5 redis-cli -p "$VAR_PORT" "$@" 2>&1
}

# Prints the directives that this taskserv sets, and those that decide whether data is kept. Apps may set the others.
watched_directives() {
  {
    printf '%s\n' appendfsync appendonly bind dbfilename dir maxmemory maxmemory-policy port protected-mode save
    awk '{ print $1 }' settings.conf
  } | LC_ALL=C sort -u
}

# Prints each directive on standard input with its value. A changed password shows as the error of logging in.
live_settings() {
  while read -r directive; do
    reply=$(redis config get "$directive" </dev/null | grep -vxF "$directive" | paste -sd ' ')
    case $directive in
      *auth | *pass*) reply=$(printf %s "$reply" | sha256sum) ;;
    esac
    printf '%s %s\n' "$directive" "$reply"
  done
}

# True if Redis runs with other settings than the last install left it with.
was_reconfigured() {
  [ -e "$LOADED" ] && ! cut -d' ' -f1 "$LOADED" | live_settings | cmp -s - "$LOADED"
}

# Turns the append-only file on again if it is off, and waits until it is written. A restart would otherwise load the
# old file, and lose all that has been stored since.
resume_append_only() {
  if [ "$(redis config get appendonly | tail -n 1)" != no ]; then
    return 0
  fi
  echo 'Turning the append-only file on'
  redis config set appendonly yes >/dev/null
  while :; do
    # A Redis that is too busy to answer is asked again.
    state=$(redis info persistence | tr -d '\r' | paste -sd ' ')
    case $state in
      '' | *aof_rewrite_in_progress:1*) sleep 1 ;;
      *aof_last_bgrewrite_status:err*) break ;;
      *aof_rewrite_scheduled:1*) sleep 1 ;;
      *aof_enabled:1*) return 0 ;;
      *) break ;;
    esac
  done
  fail 'Redis cannot write its append-only file, so it is not restarted. Its log is in /var/log/redis.'
}
