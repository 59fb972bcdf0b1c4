# Paths and helpers that every script of this package uses.
# shellcheck disable=SC2034
. ./shared/system/all.sh
. ./shared/retry.sh
. ./shared/proxy.sh
. ./shared/haproxy.sh
. ./shared/network.sh
. ./shared/volume.sh

NGINX_CONFIG=/etc/nginx/nginx.conf
NGINX_SOCKET=/run/nginx-status/status.sock
SITES=/var/www/provisioning
# While this file exists, the backend fails the balancers' checks and serves everything else.
DRAINING=/run/nginx-draining

# Prints the IP:PORT that this member binds.
own_socket() (
  if [ "$PROVISIONING_ROLE" = balancer ]; then
    listen=$VAR_LISTEN port=$VAR_PORT
  else
    listen=$VAR_NETWORK port=$VAR_BACKEND_PORT
  fi
  address=$(listen_address "$listen") || exit
  socket_of "$(bind_address "$address")" "$port"
)
