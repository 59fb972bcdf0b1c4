# shellcheck source-path=SCRIPTDIR
. ./lib/web.sh
. ./lib/backend.sh
. ./lib/balancer.sh

require_debian
# A member whose role changed still runs the program of the other.
if [ "$PROVISIONING_ROLE" = balancer ]; then
  remove_backend
  install_balancer
else
  remove_haproxy
  install_backend
fi
output url "$(cat url)"
