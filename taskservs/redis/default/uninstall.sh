#!/bin/sh
set -eu
. ./shared/debian.sh
. ./shared/block.sh

remove_service redis-server
[ ! -e /etc/redis/redis.conf ] || put_block /etc/redis/redis.conf ''
rm -f /etc/redis/provisioning.conf
apt_remove redis-server

if [ "$VAR_DELETE_DATA" = true ] && [ -d /var/lib/redis ]; then
  # The folder itself may be a mount point.
  find /var/lib/redis -mindepth 1 -delete
fi
