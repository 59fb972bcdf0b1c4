# shellcheck source-path=SCRIPTDIR/..
. ./lib/runtime.sh
. ./shared/backup.sh

# Prints NAME FOLDER for each folder that the app can write to.
writable_folders() (
  # shellcheck disable=SC2046
  require_volumes "$DATA" $(cat folders)
  echo "data $DATA"
  while read -r folder; do
    echo "volume.$(path_key "$folder") $folder"
  done <folders
)
