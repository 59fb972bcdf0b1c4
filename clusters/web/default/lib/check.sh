# shellcheck source-path=SCRIPTDIR/..
. ./lib/web.sh

scheme=http
if [ "$PROVISIONING_ROLE" = balancer ] && [ -n "$VAR_CERTIFICATE" ]; then scheme=https; fi
# The certificate names the site, not this address. The header makes a draining backend count as unhealthy.
curl -q -fsS --globoff --insecure --noproxy '*' --max-time 10 --output /dev/null --header 'X-Web-Check: 1' \
  "$scheme://$(own_socket)$VAR_HEALTH_PATH"
