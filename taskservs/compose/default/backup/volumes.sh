# shellcheck source-path=SCRIPTDIR/..
. ./lib/common.sh
. ./shared/backup.sh

# Prints NAME FOLDER for the project's folder, where relative bind mounts are, and for each of its named volumes.
data_folders() (
  require_volumes "$ROOT"
  echo "project $PROJECT"
  format='{{index .Labels "com.docker.compose.volume"}} {{.Driver}} {{.Mountpoint}} {{with .Options}}o={{index . "o"}} {{index . "device"}}{{end}}'
  volumes=$(docker volume ls --quiet --filter "label=$PROJECT_LABEL")
  for volume in $volumes; do
    described=$(docker volume inspect --format "$format" "$volume")
    printf '%s\n' "$described" | while read -r name driver folder options device; do
      case "$driver $options" in
        'local ') echo "volume.$name $folder" ;;
        'local '*bind*) echo "volume.$name $device" ;;
        *) fail "The volume $name is on other storage, and cannot be saved. Write \"backup: false\" for $PROVISIONING_NAME, and name its folders under another entry's backup.paths" ;;
      esac
    done
  done
)
