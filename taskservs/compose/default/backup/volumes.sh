# shellcheck source-path=SCRIPTDIR/..
. ./lib/common.sh
. ./shared/backup.sh

# Prints NAME FOLDER for the project's folder, where relative bind mounts are, and for each of its named volumes.
data_folders() (
  require_volumes "$ROOT"
  echo "project $PROJECT"
  volumes=$(docker volume ls --quiet --filter "label=$PROJECT_LABEL" --filter driver=local)
  # One with options is another file system, which Docker mounts only while it is in use.
  for volume in $volumes; do
    docker volume inspect --format '{{if not .Options}}volume.{{index .Labels "com.docker.compose.volume"}} {{.Mountpoint}}{{end}}' "$volume"
  done
)
