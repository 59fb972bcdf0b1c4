#!/bin/sh
set -eu
. ./shared/system/all.sh
. ./shared/volume.sh
# shellcheck source-path=SCRIPTDIR
. ./lib/mirrors.sh

require_debian
if [ "$VAR_DELETE_DATA" = true ]; then
  require_volumes /var/lib/containerd
fi
# Stops all containers first. They would keep running without containerd, and nothing could then stop them.
if systemctl is-active --quiet containerd; then
  for namespace in $(ctr namespaces list --quiet); do
    ctr --namespace "$namespace" tasks list --quiet | xargs -r ctr --namespace "$namespace" tasks delete --force
  done
fi
remove_service containerd
apt_remove containerd
write_mirrors /dev/null
# Empties the folder and keeps it, because it may be a mount point.
if [ "$VAR_DELETE_DATA" = true ] && [ -d /var/lib/containerd ]; then
  find /var/lib/containerd -xdev -mindepth 1 -delete
fi
