# shellcheck source-path=SCRIPTDIR
. ./lib/web.sh
. ./lib/backend.sh
. ./lib/balancer.sh

require_debian
# Each role first removes the other's program, which is still there if this member's role has changed.
if [ "$PROVISIONING_ROLE" = balancer ]; then
  remove_backend
  install_balancer
else
  remove_haproxy
  remove_unused_https
  install_backend
fi
output url "$(cat url)"
