#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/system/all.sh
. ./shared/block.sh
. ./lib/mounts.sh
. ./lib/service.sh

if [ ! -e /etc/fstab ]; then
  exit 0
fi
for path in $(managed_paths | sort -r); do
  detach "$path"
done
put_block /etc/fstab ''
remove_unused_service
systemctl daemon-reload
