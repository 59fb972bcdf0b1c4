#!/bin/sh
# Checks that every volume is mounted.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/system/all.sh
. ./lib/disk.sh
. ./lib/mounts.sh
# shellcheck source=/dev/null
. ./volumes

# check_mount MOUNT_PATH DEVICE
check_mount() {
  if ! mountpoint -q "$1"; then
    if [ -n "$2" ] && [ ! -e "$2" ]; then
      fail "$1 is not mounted: its disk $2 is missing"
    fi
    fail "$1 is not mounted. \"provisioning service restart storage\" mounts it."
  fi
  # Finds the mount that a detached disk leaves behind. A name like /dev/sdb may belong to another disk since the last
  # boot, so only a stable link is compared.
  case $2 in
    /dev/disk/by-*) is_mounted_from "$1" "$2" || fail "What is mounted at $1 is not $2" ;;
  esac
}

each_volume check_mount
