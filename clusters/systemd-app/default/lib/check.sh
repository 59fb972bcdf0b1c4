# shellcheck source-path=SCRIPTDIR/..
. ./lib/runtime.sh

check_app
