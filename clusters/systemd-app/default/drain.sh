set -eu
# shellcheck source-path=SCRIPTDIR
. ./lib/runtime.sh

end_connections
