set -eu
# shellcheck source-path=SCRIPTDIR
. ./lib/runtime.sh

uninstall_app
if ! docker version >/dev/null 2>&1; then
  [ "$VAR_DELETE_DATA" = false ] || fail 'Docker does not answer, so the volumes cannot be deleted'
  exit 0
fi
trim_images
if [ "$VAR_DELETE_DATA" = true ]; then
  for volume in $(docker volume ls --quiet); do
    if [ "${volume%.*}" = "$UNIT" ]; then
      docker volume rm "$volume"
    fi
  done
fi
