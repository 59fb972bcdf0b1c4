# shellcheck source-path=SCRIPTDIR/..
. ./lib/runtime.sh
. ./shared/backup.sh

# Prints NAME FOLDER for each volume that the app can write to. NAME stands for its path in the container.
writable_volumes() {
  printf '%s\n' "$VAR_VOLUMES" | tr -d '[]"' | tr , '\n' | grep -v ':ro$' | while IFS=: read -r source path _; do
    case $source in
      /*) require_volumes "$source" ;;
      *) source=$(docker volume inspect --format '{{.Mountpoint}}' "$UNIT.$source") ;;
    esac
    echo "$(path_key "$path") $source"
  done
}
