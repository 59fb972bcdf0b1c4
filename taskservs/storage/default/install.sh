#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/system/all.sh
. ./shared/block.sh
. ./lib/disk.sh
. ./lib/mounts.sh
. ./lib/service.sh
# shellcheck source=/dev/null
. ./volumes

# Each of these four gets MOUNT_PATH DEVICE FILESYSTEM ASSUME_EMPTY SIZE_GB. DEVICE is empty for a volume that the
# provider mounts itself, as in a container. SIZE_GB is empty where it is not known.
check_volume() {
  case $1 in
    [!/]* | *[!A-Za-z0-9._:+@/-]*) fail "The mount path \"$1\" must be absolute, and made of letters, digits and . _ : + @ -" ;;
  esac
  path=$(realpath -m "$1")
  if grep -qxF "$path" wanted-paths; then
    fail "Two volumes have the mount path $path"
  fi
  echo "$path" >>wanted-paths
  if [ -z "$2" ]; then
    mountpoint -q "$path" || fail "The volume for $path has no device, and nothing is mounted there"
    return
  fi

  device=$(wait_for_device "$2")
  if grep -qxF "$(realpath "$device")" wanted-devices; then
    fail "$device has two mount paths"
  fi
  realpath "$device" >>wanted-devices
  check_disk "$device" "$3" "$4"
  if without_block /etc/fstab | awk -v path="$path" '$1 !~ /^#/ && $2 == path { found = 1 } END { exit !found }'; then
    fail "/etc/fstab already has a line for $path. Remove it, to have this taskserv manage the mount."
  elif mountpoint -q "$path"; then
    is_mounted_from "$path" "$device" || fail "Something other than $device is mounted at $path"
  elif [ -e "$path" ] && [ -n "$(find "$path" ! -type d -print -quit)" ]; then
    fail "$path holds files, which mounting $device would hide. Move them away first."
  fi
}

format_volume() {
  if [ -z "$2" ]; then
    return 0
  fi
  if [ "$3" = xfs ]; then
    apt_install e2fsprogs xfsprogs
  else
    apt_install e2fsprogs
  fi
  format_if_empty "$2" "$3"
  fstab_line "$(realpath -m "$1")" "$2" "$3" >>fstab
}

mount_volume() {
  if [ -z "$2" ]; then
    return 0
  fi
  path=$(realpath -m "$1")
  if ! is_mounted_from "$1" "$2"; then
    attach "$1" "$2" "$3"
  elif [ "$(mount_state "$path")" = ro ] && ! mount -o remount,rw "$2" "$path"; then
    fail "$path is read-only, and cannot be made writable. \"dmesg\" tells whether its file system has errors."
  fi
  watch_command "the mount at $(echo "$path" | tr : ' ')" ". ./lib/mounts.sh && mount_state '$path'"
}

grow_volume() {
  if [ -z "$2" ]; then
    return 0
  fi
  wait_for_size "$2" "${5:-1}"
  grow "$1" "$2" "$3"
}

require_debian
if [ ! -e /etc/fstab ]; then
  touch /etc/fstab
fi
: >wanted-paths
: >wanted-devices
: >fstab

each_volume check_volume
each_volume format_volume
for path in $(managed_paths | sort -r); do
  if ! grep -qxF "$path" wanted-paths; then
    detach "$path"
  fi
done
put_block /etc/fstab "$(cat fstab)"
systemctl daemon-reload
each_volume mount_volume
start_service
each_volume grow_volume
