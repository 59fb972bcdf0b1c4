#!/bin/sh
set -eu
. ./shared/debian.sh
# shellcheck source-path=SCRIPTDIR
. ./lib/mirrors.sh

require_debian
# Containers would go on running without containerd, where nothing could stop them.
if systemctl is-active --quiet containerd; then
  for namespace in $(ctr namespaces list --quiet); do
    ctr --namespace "$namespace" tasks list --quiet | xargs -r ctr --namespace "$namespace" tasks delete --force
  done
fi
remove_service containerd
apt_remove containerd
write_mirrors /dev/null
# The folder itself may be a mount point.
if [ "$VAR_DELETE_DATA" = true ] && [ -d /var/lib/containerd ]; then
  find /var/lib/containerd -xdev -mindepth 1 -delete
fi
