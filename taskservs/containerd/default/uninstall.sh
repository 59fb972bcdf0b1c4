#!/bin/sh
set -eu
. ./shared/system/all.sh
. ./shared/volume.sh
# shellcheck source-path=SCRIPTDIR
. ./lib/mirrors.sh

# True if the docker taskserv is here. Docker runs on this containerd, and apt would remove the two together.
has_docker() {
  [ -d /var/lib/provisioning-docker ]
}

require_debian
if [ "$VAR_DELETE_DATA" = true ]; then
  if has_docker; then
    fail "Docker's containers are part of containerd's data. Uninstall docker first, or leave delete_data out."
  fi
  require_volumes /var/lib/containerd
fi
# Stops all containers first. They would keep running without containerd, and nothing could then stop them.
if systemctl is-active --quiet containerd; then
  for namespace in $(ctr namespaces list --quiet); do
    if has_docker && [ "${namespace#plugins.}" = moby ]; then
      continue
    fi
    ctr --namespace "$namespace" tasks list --quiet | xargs -r ctr --namespace "$namespace" tasks delete --force
  done
fi
if has_docker; then
  echo 'containerd keeps running, for Docker'
  rm -rf "${SERVICE_STAMPS:?}/containerd"
else
  remove_service containerd
  apt_remove containerd
fi
write_mirrors /dev/null
# Empties the folder and keeps it, because it may be a mount point.
if [ "$VAR_DELETE_DATA" = true ] && [ -d /var/lib/containerd ]; then
  find /var/lib/containerd -xdev -mindepth 1 -delete
fi
