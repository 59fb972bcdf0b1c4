# Grows the root partition and its file system to the end of the disk.
# Given: size_gb, the size that the provider has given the disk.
# shellcheck disable=SC2154
set -eu
PATH=$PATH:/sbin:/usr/sbin
# The disk may be full, so temporary files go to memory.
export TMPDIR=/run

impossible() {
  echo "impossible=$1"
  exit
}

[ "$(id -u)" = 0 ] || impossible 'the login is not root, and "sudo" is false'
device=$(readlink -f "$(findmnt --noheadings --nofsroot --output SOURCE /)")
type=$(findmnt --noheadings --output FSTYPE /)
block=/sys/class/block/${device##*/}
if [ ! -e "$block" ] || [ -e "$block/dm" ] || [ -e "$block/md" ]; then
  impossible "$device is no disk and no partition"
fi
disk=$block
[ ! -e "$block/partition" ] || disk=$(readlink -f "$block/..")

# The kernel learns of the new size a while after the provider reports it. It counts in sectors of 512 bytes.
seconds=0
while [ "$(cat "$disk/size")" -lt $((size_gb * 1000000000 / 512)) ]; do
  if [ $((seconds += 1)) -gt 120 ]; then
    echo "The kernel still sees /dev/${disk##*/} as smaller than $size_gb GB" >&2
    exit 1
  fi
  [ ! -w "$disk/device/rescan" ] || echo 1 >"$disk/device/rescan"
  echo 'Waiting for the new size'
  sleep 1
done

if [ "$disk" != "$block" ]; then
  command -v growpart >/dev/null || impossible 'it has no growpart'
  # The status 1 means that the partition is as large as it can be.
  growpart "/dev/${disk##*/}" "$(cat "$block/partition")" || [ $? = 1 ]
  unused=$(($(cat "$disk/size") - $(cat "$block/start") - $(cat "$block/size")))
  [ "$unused" -lt $((500000000 / 512)) ] || impossible "another partition follows $device"
fi
case $type in
  ext[34]) resize2fs "$device" ;;
  xfs) xfs_growfs / ;;
  btrfs) btrfs filesystem resize max / ;;
  *) impossible "it is of the type $type" ;;
esac
