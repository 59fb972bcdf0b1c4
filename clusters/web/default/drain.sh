# shellcheck source-path=SCRIPTDIR
. ./lib/web.sh

if [ "$PROVISIONING_ROLE" = backend ]; then
  drain_backend hook
fi
