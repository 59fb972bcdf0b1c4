# What all the scripts need.
# shellcheck disable=SC2034
. ./shared/debian.sh
. ./shared/retry.sh
. ./shared/proxy.sh
. ./shared/haproxy.sh

NGINX_CONFIG=/etc/nginx/nginx.conf
NGINX_SOCKET=/run/nginx-status/status.sock
SITES=/var/www/provisioning
# While this file exists, the backend fails the balancers' checks and serves everything else.
DRAINING=/run/nginx-draining

# This member's ADDRESS:PORT. Both programs bind only addresses, and a static server may be given by name.
own_socket() (
  if [ "$PROVISIONING_ROLE" = balancer ]; then
    address=$(listen_address "$VAR_LISTEN") port=$VAR_PORT
  else
    address=$(listen_address "$VAR_NETWORK") port=$VAR_BACKEND_PORT
  fi
  [ -n "$address" ] || exit 1
  ip=$(getent ahosts "$address" | awk 'NR == 1 { print $1 }')
  case ${ip:=$address} in
    *:*) echo "[$ip]:$port" ;;
    *) echo "$ip:$port" ;;
  esac
)
