#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/debian.sh
. ./shared/block.sh
. ./lib/mounts.sh

[ -e /etc/fstab ] || exit 0
for path in $(managed_paths | sort -r); do
  detach "$path"
done
put_block /etc/fstab ''
systemctl daemon-reload
