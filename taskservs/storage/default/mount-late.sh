#!/bin/sh
# The service `storage`. It waits for the volumes that are not mounted when it starts, mounts each, and starts what
# needs it. systemd tries a mount only once at boot, and does not come back to it or to the services that need it.
# It ends once all are mounted, so that a volume which an administrator unmounts later stays unmounted.
set -u

# Prints the mount path of each volume. lib/mounts.sh marks their lines.
volumes() {
  awk '$1 !~ /^#/ && $4 ~ /,x-provisioning$/ { print $2 }' /etc/fstab
}

# start_dependents UNIT: starts the enabled units that require it, as a boot would have, and those that require them.
start_dependents() {
  for dependent in $(systemctl show --property RequiredBy --property BoundBy --value -- "$1"); do
    case " $seen " in
      *" $dependent "*) continue ;;
    esac
    seen="$seen $dependent"
    # PostgreSQL's unit is enabled-runtime.
    case $(systemctl is-enabled -- "$dependent" 2>/dev/null) in
      enabled | enabled-runtime)
        echo "Starting $dependent"
        systemctl start --no-block -- "$dependent"
        ;;
    esac
    start_dependents "$dependent"
  done
}

mount_when_there() {
  unit=$(systemd-escape --path --suffix mount "$1")
  echo "Waiting for the volume at $1"
  # Has systemd mount it, which waits for the disk and checks the file system first.
  until systemctl start -- "$unit" 2>/dev/null; do
    sleep 3
    if ! volumes | grep -qxF "$1"; then
      echo "$1 is no longer a volume"
      return
    fi
  done
  echo "Mounted $1"
  seen=''
  start_dependents "$unit"
}

for path in $(volumes); do
  if ! mountpoint -q "$path"; then
    mount_when_there "$path" &
  fi
done
wait
