set -eu
# shellcheck source-path=SCRIPTDIR
. ./lib/runtime.sh

run_in_app
