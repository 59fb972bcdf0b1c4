set -eu
# shellcheck source-path=SCRIPTDIR
. ./lib/runtime.sh

prepare_release
if is_release_command_due; then
  copy_code release
  trap 'remove_version release' EXIT
  run_release_command "$UNIT.release.service"
fi
