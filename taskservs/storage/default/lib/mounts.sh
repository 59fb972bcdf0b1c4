# The lines of /etc/fstab, and their mounts.

# A missing volume delays the boot but does not stop it, so that SSH still comes up. x-provisioning marks the lines
# that mount-late.sh looks after.
MOUNT_OPTIONS=defaults,nofail,x-systemd.before=local-fs.target,x-systemd.device-timeout=30s,x-provisioning

# fstab_line MOUNT_PATH DEVICE FILESYSTEM
fstab_line() (
  # A name like /dev/sdb may change at a boot, so it is replaced by the UUID. A link under /dev/disk is kept, because it
  # is stable too and, unlike the UUID, differs between a volume and its clone.
  case $2 in
    /dev/disk/by-*) source=$2 ;;
    *) source=UUID=$(blkid --probe --match-tag UUID --output value "$2") ;;
  esac
  echo "$source $1 $3 $MOUNT_OPTIONS 0 2"
)

# is_mounted_from MOUNT_PATH DEVICE
is_mounted_from() {
  mountpoint -q "$1" && [ "$(mountpoint --fs-devno "$1")" = "$(mountpoint --devno "$2")" ]
}

# mount_state MOUNT_PATH: prints `rw`, `ro` or `not mounted`.
mount_state() {
  findmnt --noheadings --output OPTIONS --mountpoint "$1" | awk -F, '{ state = $1 } END { print (NR ? state : "not mounted") }'
}

managed_paths() {
  get_block /etc/fstab | cut -d' ' -f2
}

# attach MOUNT_PATH DEVICE FILESYSTEM
attach() {
  mkdir -p "$1"
  # Makes the empty folder immutable. If the volume is ever missing, a service then fails instead of starting with no
  # data on the root disk.
  chattr +i "$1" 2>/dev/null || true
  # Accepts a mount that systemd made a moment ago, for a service that waited for this volume.
  mount -t "$3" "$2" "$1" || is_mounted_from "$1" "$2"
}

detach() {
  ! mountpoint -q "$1" || umount "$1" || fail "$1 cannot be unmounted. Stop what uses it, and run this again."
  chattr -i "$1" 2>/dev/null || true
}
