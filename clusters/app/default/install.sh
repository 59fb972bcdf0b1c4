set -eu
# shellcheck source-path=SCRIPTDIR
. ./lib/runtime.sh

install_app
