# Links each volume, so that it is saved where it lies.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/volumes.sh

volumes=$(writable_volumes)
printf '%s\n' "$volumes" | grep . | while read -r name folder; do
  ln -s "$folder" "$PROVISIONING_BACKUP/$name"
done
