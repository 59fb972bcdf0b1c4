# Stops the app, and replaces its volumes. install.sh then starts it.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/volumes.sh

volumes=$(writable_volumes)
systemctl stop "$UNIT"
printf '%s\n' "$volumes" | grep . | while read -r name folder; do
  if [ -e "$PROVISIONING_BACKUP/$name" ]; then
    replace_with "$PROVISIONING_BACKUP/$name" "$folder"
  else
    echo "The snapshot has nothing for $folder, which is left as it is"
  fi
done
