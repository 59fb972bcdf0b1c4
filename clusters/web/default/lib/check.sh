# shellcheck source-path=SCRIPTDIR/..
. ./lib/web.sh

scheme=http
if [ "$PROVISIONING_ROLE" = balancer ] && { [ -n "$VAR_CERTIFICATE" ] || [ -s shared/https/domains ]; }; then
  scheme=https
fi
# --insecure is needed because the certificate names the site and not this address. The header marks the request as a
# health check that a draining backend still passes.
curl -q -fsS --globoff --insecure --noproxy '*' --max-time 10 --output /dev/null --header 'X-Web-Check: 2' \
  "$scheme://$(own_socket)$VAR_HEALTH_PATH"
