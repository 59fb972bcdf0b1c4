# Stops the containers, and replaces their folders. install.sh then puts today's project files back, and starts them.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/volumes.sh

folders=$(data_folders)
systemctl stop "$UNIT"
containers '{{.ID}}' | xargs -r docker stop >/dev/null
printf '%s\n' "$folders" | restore_folders
