# shellcheck source-path=SCRIPTDIR/..
. ./backup/volumes.sh

volumes=$(writable_volumes)
printf '%s\n' "$volumes" | link_folders
