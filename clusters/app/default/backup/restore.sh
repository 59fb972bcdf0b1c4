# Stops the app, and replaces its volumes. install.sh then starts it.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/volumes.sh

volumes=$(writable_volumes)
systemctl stop "$UNIT"
printf '%s\n' "$volumes" | restore_folders
