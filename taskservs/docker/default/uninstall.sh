#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/logins.sh

# Containers would keep running without Docker, with their ports unfiltered. So a stopped Docker is started to end them.
stop_containers() {
  if systemctl start docker 2>/dev/null && systemctl is-active --quiet docker; then
    docker ps --quiet | xargs -r docker stop >/dev/null
  elif systemctl is-active --quiet containerd; then
    ctr --namespace moby tasks list --quiet | xargs -r ctr --namespace moby tasks delete --force
  fi
}

# Removes the bridges of Docker's networks, whose routes would stay until a reboot. Docker makes them again as it starts.
remove_bridges() {
  for bridge in $(ip -brief link show type bridge | awk '{ print $1 }' | grep -Ex 'docker0|br-[0-9a-f]{12}'); do
    ip link delete "$bridge"
  done
}

# containerd came with Docker, and stops with it, unless its own taskserv or somebody else has installed it.
release_containerd() {
  if [ -d "$SERVICE_STAMPS/containerd" ]; then
    apt-mark manual containerd runc >/dev/null
  elif [ -n "$(apt-mark showauto containerd)" ]; then
    systemctl disable --quiet --now containerd
  fi
}

require_debian
# Without this folder, the install was refused before it changed anything, and any Docker here is someone else's.
if [ ! -d "$STATE" ]; then
  exit 0
fi
if [ "$VAR_DELETE_DATA" = true ]; then
  require_volumes "$DATA"
fi
if command -v docker >/dev/null; then
  stop_containers
  set_logins /dev/null
fi
remove_service docker.socket
remove_service docker
apt_remove docker.io docker-cli
remove_bridges
release_containerd
rm -f "$NFTABLES_DROP_IN" "$CONFIG"
remove_private_rules
# Empties the folder and keeps it, because it may be a mount point.
if [ "$VAR_DELETE_DATA" = true ] && [ -d "$DATA" ]; then
  find "$DATA" -xdev -mindepth 1 -delete
fi
rm -rf "$STATE"
