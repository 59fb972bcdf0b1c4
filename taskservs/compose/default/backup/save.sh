# shellcheck source-path=SCRIPTDIR/..
. ./backup/volumes.sh

folders=$(data_folders)
printf '%s\n' "$folders" | link_folders
