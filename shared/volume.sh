# Keeps a service from running without the volumes that hold its data. A volume is any mount in /etc/fstab.
# Needs shared/system or shared/debian.sh.

# volumes_of FOLDER…: prints the mount points in /etc/fstab that are at, above or below these folders.
volumes_of() (
  [ -e /etc/fstab ] || exit 0
  for folder; do
    FOLDER=$(realpath -m -- "$folder") awk '
      function holds(outer, inner) { return index(inner "/", outer "/") == 1 }
      $1 ~ /^#/ || $2 !~ /^\/./ || $4 ~ /(^|,)noauto(,|$)/ { next }
      { sub(/\/+$/, "", $2); gsub(/\\040/, " ", $2) }
      holds($2, ENVIRON["FOLDER"]) || holds(ENVIRON["FOLDER"], $2) { print $2 }' /etc/fstab
  done | sort -u
)

# require_volumes FOLDER…: fails if one of their volumes is not mounted. Call it before you read or write the data.
require_volumes() {
  volumes_of "$@" | while IFS= read -r volume; do
    if ! mountpoint -q "$volume"; then
      fail "$PROVISIONING_NAME keeps data on the volume at $volume, which is not mounted. Mount it, and run this
again. Once it is attached, \"provisioning service restart storage\" mounts a volume of that taskserv."
    fi
  done
}

# start_only_with_volumes UNIT FOLDER…: require_volumes, and from now on the unit starts only with those volumes
# mounted. The storage taskserv starts it when one that was missing comes. A running service is left alone.
start_only_with_volumes() (
  unit=${1%.service}
  shift
  require_volumes "$@"
  {
    echo '[Unit]'
    # Names the folders, for which systemd finds the mounts above them, also later ones; and the volumes, since it does
    # not look below a folder.
    { realpath -m -- "$@" && volumes_of "$@"; } | sort -u | sed 's/[\\"]/\\&/g; s/%/%%/g; s/.*/RequiresMountsFor="&"/'
  } | put_file - "/etc/systemd/system/$unit.service.d/provisioning-volumes.conf"
)
