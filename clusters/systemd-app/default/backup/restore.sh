# Stops the app, and replaces its folders. install.sh then starts it.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/folders.sh

folders=$(writable_folders)
# The app's user may have had other ids on the server that saved this.
former_user=$(stat -c %u "$PROVISIONING_BACKUP/data")
chown -Rh --from "$former_user" "$UNIT:" "$PROVISIONING_BACKUP"/*
systemctl stop "$UNIT"
printf '%s\n' "$folders" | restore_folders
