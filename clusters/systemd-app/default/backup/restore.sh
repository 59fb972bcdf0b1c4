# Stops the app, and replaces its folders. install.sh then starts it.
# shellcheck source-path=SCRIPTDIR/..
. ./lib/runtime.sh
. ./shared/backup.sh

# shellcheck disable=SC2046
require_volumes "$DATA" $(cat folders)
# The app's user may have had other ids on the server that saved this.
former_user=$(stat -c %u "$PROVISIONING_BACKUP/data")
chown -Rh --from "$former_user" "$UNIT:" "$PROVISIONING_BACKUP"/*
systemctl stop "$UNIT"
replace_with "$PROVISIONING_BACKUP/data" "$DATA"
while read -r folder; do
  copy=$PROVISIONING_BACKUP/volume.$(path_key "$folder")
  if [ -e "$copy" ]; then
    replace_with "$copy" "$folder"
  else
    echo "The snapshot has nothing for $folder, which is left as it is"
  fi
done <folders
