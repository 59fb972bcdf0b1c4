# Links each folder, so that it is saved where it lies.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/volumes.sh

folders=$(data_folders)
printf '%s\n' "$folders" | grep . | while read -r name folder; do
  ln -s "$folder" "$PROVISIONING_BACKUP/$name"
done
