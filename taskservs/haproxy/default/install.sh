. ./shared/debian.sh
. ./shared/retry.sh
. ./shared/proxy.sh
. ./shared/haproxy.sh

require_debian
! grep -q '^  bind no-public-address:' proxies.cfg || fail "$PROVISIONING_HOSTNAME has no public address to listen on"
if [ -z "$VAR_CERTIFICATE" ] && grep -q '^  bind .*CERTIFICATE' proxies.cfg; then
  fail 'A proxy with tls: true needs the variable certificate'
fi
run_haproxy proxies.cfg "$VAR_MAX_CONNECTIONS" "$VAR_CERTIFICATE"
