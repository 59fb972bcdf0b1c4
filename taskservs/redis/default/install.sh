#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/system/all.sh
. ./shared/block.sh
. ./shared/listen.sh
. ./shared/network.sh
. ./shared/volume.sh
. ./lib/live.sh
. ./lib/overcommit.sh

CONFIG=/etc/redis/provisioning.conf
MAIN_CONFIG=/etc/redis/redis.conf
DATA=/var/lib/redis

configuration() {
  # Writes each byte of the password as \xHH, so that Redis reads any password as one argument.
  printf '%s' "$VAR_PASSWORD" | od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g; s/.*/requirepass "&"\n/'
  printf '%s\n' "bind $(local_and "$bound")" "port $VAR_PORT" "dir $DATA" 'appendonly yes'
  cat settings.conf
}

# Redis cannot check a configuration without starting. So this adds an invalid directive at the end: Redis stops at the
# first invalid line, and if it names that one, all the others are valid.
check_configuration() {
  printed=$(redis-server "$PWD/redis.conf" --end-of-check 2>&1) || true
  case $printed in
    *">>> 'end-of-check"*) ;;
    *) fail "Redis refuses these settings. Nothing was changed.$printed" ;;
  esac
}

# Copies dump.rdb to the append-only file if there is none yet; Redis accepts a snapshot as one. Otherwise it would
# ignore dump.rdb and start empty.
adopt_snapshot() {
  if [ -e "$DATA/appendonlydir" ] || [ -e "$DATA/appendonly.aof" ]; then
    return
  fi
  systemctl stop redis-server
  if [ -e "$DATA/dump.rdb" ]; then
    put_file_unwatched "$DATA/dump.rdb" "$DATA/appendonly.aof" 640 redis:redis
  fi
}

# Makes the include of our configuration the end of redis.conf, so that it wins over what CONFIG REWRITE has appended.
# Of that, it drops the copy of our password, and the default user's line, which would outrank the password anywhere.
include_last() {
  # Fails, naming the file, if the block has lost its end.
  without_block "$MAIN_CONFIG" >/dev/null
  awk -v end="$(block_mark END)" '
    $0 == end { appended = 1 }
    /^user default / || (appended && /^requirepass /) { next }
    { print }' "$MAIN_CONFIG" >cleaned.conf
  {
    without_block cleaned.conf
    printf '%s\n' "$(block_mark BEGIN)" "include $CONFIG" "$(block_mark END)"
  } >main.conf
  main=$(realpath "$MAIN_CONFIG")
  put_file_unwatched main.conf "$main" "$(stat -c %a "$main")" "$(stat -c %u:%g "$main")"
  watch_block "$MAIN_CONFIG"
}

require_debian
address=$(listen_address "$VAR_LISTEN")
bound=$(bind_address "$address")
require_address "$bound"
if [ ! -e "$CONFIG" ] && systemctl is-active --quiet redis-server; then
  fail "A Redis that this taskserv did not install is running. Its address and password would be replaced. Stop it first,
to have it taken over."
fi
start_only_with_volumes redis-server "$DATA"
start_only_with redis-server "$CONFIG"
apt_install redis-server

(umask 077 && configuration >redis.conf)
check_configuration
keep_private "$(private_socket "$VAR_LISTEN" "$VAR_PORT")" "$VAR_TRUSTED"

# Gives the data to redis. On a volume from another server, the files may have another user ID.
mkdir -p "$DATA"
find "$DATA" ! -user redis -exec chown -h redis:redis {} +
if systemctl is-active --quiet redis-server; then
  if was_reconfigured; then
    # Makes ensure_service restart it, also in the next run if this one gets no further.
    rm -f "$SERVICE_STAMPS/redis-server/restart"
  fi
  resume_append_only
fi
adopt_snapshot
put_file redis.conf "$CONFIG" 640 root:redis
include_last
allow_overcommit
start_after_network redis-server
ensure_service redis-server restart "$CONFIG"
watched_directives | live_settings | put_file_unwatched - "$LOADED" 600 >/dev/null
watch_command 'its live settings' '. ./lib/live.sh && watched_directives | live_settings'
reopen_old_ports

output host "$(client_address "$address")"
output port "$VAR_PORT"
output software_version "$(package_version redis-server)"
