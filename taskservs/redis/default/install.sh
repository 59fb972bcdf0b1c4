#!/bin/sh
set -eu
. ./shared/debian.sh
. ./shared/block.sh
. ./shared/listen.sh
. ./shared/network.sh

CONFIG=/etc/redis/provisioning.conf
DATA=/var/lib/redis

configuration() {
  # Escaped byte by byte, so that any password is one argument.
  printf '%s' "$VAR_PASSWORD" | od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g; s/.*/requirepass "&"\n/'
  printf '%s\n' "bind $(local_and "$bound")" "port $VAR_PORT" "dir $DATA" 'appendonly yes'
  cat settings.conf
}

# Redis has no dry run. It stops at the first bad line, so one is put last, and must be the one that it names.
check_configuration() {
  said=$(redis-server "$PWD/redis.conf" --end-of-check 2>&1) || true
  case $said in
    *">>> 'end-of-check"*) ;;
    *) fail "Redis refuses these settings. Nothing was changed.$said" ;;
  esac
}

# Redis would ignore a snapshot that has no append-only file beside it, and start empty. A snapshot is a valid one.
adopt_snapshot() {
  if [ -e "$DATA/appendonlydir" ] || [ -e "$DATA/appendonly.aof" ]; then return; fi
  systemctl stop redis-server
  [ ! -e "$DATA/dump.rdb" ] || put_file "$DATA/dump.rdb" "$DATA/appendonly.aof" 640 redis:redis
}

require_debian
address=$(listen_address "$VAR_LISTEN")
bound=$(bind_address "$address")
require_address "$bound"
if [ ! -e "$CONFIG" ] && systemctl is-active --quiet redis-server; then
  fail "A Redis that this taskserv did not install is running. Its address and password would be replaced. Stop it first,
to have it taken over."
fi
is_installed redis-server || start_only_with redis-server "$CONFIG"
apt_install redis-server

(umask 077 && configuration >redis.conf)
check_configuration
keep_private "$(private_socket "$VAR_LISTEN" "$VAR_PORT")" "$VAR_TRUSTED"

# A volume from another server may have another number for the account.
mkdir -p "$DATA"
find "$DATA" ! -user redis -exec chown -h redis:redis {} +
adopt_snapshot
put_file redis.conf "$CONFIG" 640 root:redis
put_block /etc/redis/redis.conf "include $CONFIG"
start_after_network redis-server
ensure_service redis-server restart "$CONFIG"
reopen_old_ports

output host "$(client_address "$address")"
output port "$VAR_PORT"
output software_version "$(package_version redis-server)"
