#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/debian.sh
. ./shared/block.sh
. ./lib/disk.sh
. ./lib/mounts.sh
# shellcheck source=/dev/null
. ./volumes

check() {
  case $1 in
    [!/]* | *[!A-Za-z0-9._:+@/-]*) fail "The mount path \"$1\" must be absolute, and made of letters, digits and . _ : + @ -" ;;
  esac
  path=$(realpath -m "$1")
  ! grep -qxF "$path" wanted-paths || fail "Two volumes have the mount path $path"
  echo "$path" >>wanted-paths
  if [ -z "$2" ]; then
    mountpoint -q "$path" || fail "The volume for $path has no device, and nothing is mounted there"
    return
  fi

  wait_for_device "$2"
  ! grep -qxF "$(realpath "$2")" wanted-devices || fail "$2 has two mount paths"
  realpath "$2" >>wanted-devices
  check_disk "$2" "$3" "$4"
  if without_block /etc/fstab | awk -v path="$path" '$1 !~ /^#/ && $2 == path { found = 1 } END { exit !found }'; then
    fail "/etc/fstab already has a line for $path. Remove it, to have this taskserv manage the mount."
  elif mountpoint -q "$path"; then
    is_mounted_from "$path" "$2" || fail "Something other than $2 is mounted at $path"
  elif [ -e "$path" ] && [ -n "$(find "$path" ! -type d -print -quit)" ]; then
    fail "$path holds files, which mounting $2 would hide. Move them away first."
  fi
}

format() {
  [ -n "$2" ] || return 0
  if [ "$3" = xfs ]; then apt_install e2fsprogs xfsprogs; else apt_install e2fsprogs; fi
  format_if_empty "$2" "$3"
  fstab_line "$(realpath -m "$1")" "$2" "$3" >>fstab
}

use() {
  [ -n "$2" ] || return 0
  is_mounted_from "$1" "$2" || attach "$1" "$2" "$3"
  grow "$1" "$2" "$3"
}

require_debian
[ -e /etc/fstab ] || touch /etc/fstab
tee wanted-paths wanted-devices fstab </dev/null

each_volume check
each_volume format
for path in $(managed_paths | sort -r); do
  grep -qxF "$path" wanted-paths || detach "$path"
done
put_block /etc/fstab "$(cat fstab)"
systemctl daemon-reload
each_volume use
