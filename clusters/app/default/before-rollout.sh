# Decides which image all members get, and runs release_command with it.
set -eu
# shellcheck source-path=SCRIPTDIR
. ./lib/runtime.sh

prepare_release
if is_release_command_due; then
  run_release_command "$UNIT.release"
fi
output image "$ORIGIN"
