# Links the folders that the app can write to, so that they are saved where they lie.
# shellcheck source-path=SCRIPTDIR/..
. ./lib/runtime.sh
. ./shared/backup.sh

# shellcheck disable=SC2046
require_volumes "$DATA" $(cat folders)
ln -s "$DATA" "$PROVISIONING_BACKUP/data"
while read -r folder; do
  ln -s "$folder" "$PROVISIONING_BACKUP/volume.$(path_key "$folder")"
done <folders
