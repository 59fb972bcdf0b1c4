# What is on a disk, and making a file system on it.

# Names the disk that is being formatted, so that the next run can repeat an interrupted mkfs.
FORMATTING=/var/lib/provisioning-storage/v1/formatting
# How much of the start and the end of a disk is read to see whether it is empty.
EDGE_BYTES=$((64 * 1024 * 1024))

# device_link PATH: prints the path, or its shortened form if only that exists. Older QEMU hosts, of which cloudscale.ch
# has some, cut the UUID in a disk's link to 20 characters.
device_link() {
  case $1 in
    */scsi-0QEMU_QEMU_HARDDISK_????????-????-????-????-????????????)
      shortened=${1%????????????????}
      if [ ! -e "$1" ] && [ -e "$shortened" ]; then
        printf %s "$shortened"
        return
      fi
      ;;
  esac
  printf %s "$1"
}

# wait_for_device PATH: prints the link under which the disk appears. One that was just attached may take a while.
wait_for_device() (
  tries=60
  until device=$(device_link "$1") && [ -e "$device" ]; do
    tries=$((tries - 1))
    [ "$tries" -gt 0 ] || fail "$1 did not appear within a minute. Is the volume attached?"
    sleep 1
  done
  [ -b "$device" ] || fail "$device is not a block device"
  printf '%s\n' "$device"
)

# Has the kernel ask a SCSI disk for its size, since it does not always hear of a new one.
reread_size() (
  rescan=/sys/class/block/$(basename "$(realpath "$1")")/device/rescan
  if [ -w "$rescan" ]; then
    echo 1 >"$rescan"
  fi
)

# wait_for_size DEVICE SIZE_GB: waits until the disk reaches into its last GiB. A provider may report a new size before
# the server sees it; the install would then count as done, and the file system would never grow.
wait_for_size() (
  for try in $(seq 60); do
    reread_size "$1"
    bytes=$(blockdev --getsize64 "$1")
    if [ "$bytes" -gt $((($2 - 1) * 1024 * 1024 * 1024)) ]; then
      exit 0
    fi
    if [ "$try" = 1 ]; then
      echo "Waiting for $1 to grow to $2 GiB"
    fi
    sleep 1
  done
  fail "$1 still has $((bytes / 1024 / 1024)) MiB, not $2 GiB. Run this again once it has grown, or correct size_gb."
)

# Prints the types of all signatures: file systems, partition tables, RAID, LVM, encryption. Fails if it cannot read.
signatures_of() (
  types=$(wipefs --no-act --noheadings --output TYPE "$1") || exit
  printf '%s\n' "$types" | sort -u | xargs
)

reads_as_zeros() (
  size=$(blockdev --getsize64 "$1") || exit
  length=$((size < EDGE_BYTES ? size : EDGE_BYTES))
  cmp -s -n "$length" "$1" /dev/zero && cmp -s -n "$length" -i "$((size - length)):0" "$1" /dev/zero
)

# True if the disk looks unused: it reads as zeros, or it is an EBS volume whose start does not compress. A new,
# encrypted EBS volume may read as random bytes, whereas most data compresses.
reads_as_new() {
  if reads_as_zeros "$1"; then
    return 0
  fi
  case $1 in
    */nvme-Amazon_Elastic_Block_Store_*) [ "$(head -c "$EDGE_BYTES" "$1" | gzip -1 | wc -c)" -ge "$EDGE_BYTES" ] ;;
    *) false ;;
  esac
}

identity_of() {
  echo "$1 $(blockdev --getsize64 "$1")"
}

# True if an earlier run began to format this disk and did not finish. What it holds is then no data.
is_being_formatted() {
  [ "$(cat "$FORMATTING" 2>/dev/null)" = "$(identity_of "$1")" ]
}

# check_disk DEVICE FILESYSTEM ASSUME_EMPTY: passes if it has that file system, or nothing.
check_disk() (
  found=$(signatures_of "$1")
  case $found in
    "$2") ;;
    '')
      if [ "$3" != true ] && ! is_being_formatted "$1" && ! reads_as_new "$1"; then
        fail "$1 holds data of no known format, so it is not formatted. If it is new, add its mount path to assume_empty."
      fi
      ;;
    ext4 | xfs) fail "$1 holds $found, not $2, so it is not formatted. To mount it, set \"filesystem: $found\"." ;;
    *) fail "$1 holds data ($found), so it is not formatted" ;;
  esac
)

# format_if_empty DEVICE FILESYSTEM, after check_disk.
format_if_empty() (
  found=$(signatures_of "$1")
  if [ -z "$found" ]; then
    identity_of "$1" | put_file_unwatched - "$FORMATTING" 600 >/dev/null
    echo "Formatting $1 as $2"
    "mkfs.$2" -q "$1"
  fi
  if is_being_formatted "$1"; then
    rm "$FORMATTING"
  fi
)

# grow MOUNT_PATH DEVICE FILESYSTEM: grows the file system to the size of the disk, if it is smaller.
grow() (
  if [ "$3" = xfs ]; then
    printed=$(xfs_growfs "$1" 2>&1) || fail "$printed"
  else
    printed=$(resize2fs "$2" 2>&1) || fail "$printed"
  fi
)
