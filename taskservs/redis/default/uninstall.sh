#!/bin/sh
set -eu
. ./shared/system/all.sh
. ./shared/block.sh
. ./shared/network.sh
. ./shared/volume.sh
# shellcheck source-path=SCRIPTDIR
. ./lib/overcommit.sh

# A Redis that runs without our configuration is someone else's.
if [ ! -e /etc/redis/provisioning.conf ] && systemctl is-active --quiet redis-server; then
  remove_private_rules
  exit 0
fi

if [ "$VAR_DELETE_DATA" = true ]; then
  require_volumes /var/lib/redis
fi
remove_service redis-server
remove_private_rules
if [ -e /etc/redis/redis.conf ]; then
  put_block /etc/redis/redis.conf ''
fi
rm -f /etc/redis/provisioning.conf "$OVERCOMMIT_FILE"
rm -rf /var/lib/provisioning-redis
apt_remove redis-server

if [ "$VAR_DELETE_DATA" = true ] && [ -d /var/lib/redis ]; then
  # Empties the folder and keeps it, because it may be a mount point.
  find /var/lib/redis -mindepth 1 -delete
fi
