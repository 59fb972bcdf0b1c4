# shellcheck source-path=SCRIPTDIR/..
. ./backup/folders.sh

folders=$(writable_folders)
printf '%s\n' "$folders" | link_folders
