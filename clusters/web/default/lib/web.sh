# Paths and helpers that every script of this package uses.
# shellcheck disable=SC2034
. ./shared/system/all.sh
. ./shared/retry.sh
. ./shared/proxy.sh
. ./shared/haproxy.sh
. ./shared/network.sh
. ./shared/volume.sh
. ./shared/https/https.sh

NGINX_CONFIG=/etc/nginx/nginx.conf
NGINX_SOCKET=/run/nginx-status/status.sock
SITES=/var/www/provisioning
# While this file exists, the backend fails the balancers' checks and serves everything else. It outlasts a reboot.
DRAINING=/var/lib/provisioning-web-draining

# With `domains`, port 80 only redirects, so the site moves from there to 443.
site_port() {
  if [ -s shared/https/domains ] && [ "$VAR_PORT" = 80 ]; then
    echo 443
  else
    echo "$VAR_PORT"
  fi
}

# Prints the IP:PORT that this member binds.
own_socket() (
  if [ "$PROVISIONING_ROLE" = balancer ]; then
    listen=$VAR_LISTEN port=$(site_port)
  else
    listen=$VAR_NETWORK port=$VAR_BACKEND_PORT
  fi
  address=$(listen_address "$listen") || exit
  socket_of "$(bind_address "$address")" "$port"
)

# drain_backend REASON: has the balancers send no more requests, and waits for those that are under way.
drain_backend() {
  echo "$1" >"$DRAINING"
  if ! systemctl is-active --quiet nginx; then
    return 0
  fi
  # That takes two failed checks, a second apart.
  sleep 2.5
  deadline=$(($(date +%s) + VAR_DRAIN_TIMEOUT))
  while [ -n "$(ss -Htn state established "sport = :$VAR_BACKEND_PORT")" ] && [ "$(date +%s)" -lt "$deadline" ]; do
    sleep 0.1
  done
}
