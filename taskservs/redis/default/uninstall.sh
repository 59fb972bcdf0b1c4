#!/bin/sh
set -eu
. ./shared/system/all.sh
. ./shared/block.sh
. ./shared/network.sh

# A Redis that runs without our configuration is someone else's.
if [ ! -e /etc/redis/provisioning.conf ] && systemctl is-active --quiet redis-server; then
  remove_private_rules
  exit 0
fi

remove_service redis-server
remove_private_rules
if [ -e /etc/redis/redis.conf ]; then
  put_block /etc/redis/redis.conf ''
fi
rm -f /etc/redis/provisioning.conf
apt_remove redis-server

if [ "$VAR_DELETE_DATA" = true ] && [ -d /var/lib/redis ]; then
  # Empties the folder and keeps it, because it may be a mount point.
  find /var/lib/redis -mindepth 1 -delete
fi
