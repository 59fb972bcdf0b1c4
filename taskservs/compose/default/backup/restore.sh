# Stops the containers, and replaces their folders. install.sh then puts today's project files back, and starts them.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/volumes.sh

folders=$(data_folders)
systemctl stop "$UNIT"
containers '{{.ID}}' | xargs -r docker stop >/dev/null
printf '%s\n' "$folders" | grep . | while read -r name folder; do
  if [ -e "$PROVISIONING_BACKUP/$name" ]; then
    replace_with "$PROVISIONING_BACKUP/$name" "$folder"
  else
    echo "The snapshot has nothing for $name, which is left as it is"
  fi
done
