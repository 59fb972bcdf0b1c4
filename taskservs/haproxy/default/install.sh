. ./shared/system/all.sh
. ./shared/retry.sh
. ./shared/proxy.sh
. ./shared/haproxy.sh
. ./shared/network.sh

# Prints proxies.cfg. Where the provider translates the public address, it has the address to bind in its place.
translated_proxies() {
  awk -v public="  bind $PROVISIONING_PUBLIC_IP:" -v bound="  bind $(bind_address "$PROVISIONING_PUBLIC_IP"):" '
    index($0, public) == 1 { $0 = bound substr($0, length(public) + 1) }
    { print }' proxies.cfg
}

# Behind address translation, a public and a private proxy on one port would bind the same socket, and HAProxy would
# spread the clients over both.
refuse_shared_socket() {
  while read -r listen port _; do
    address=$(listen_address "$listen")
    bound=$(bind_address "$address")
    if [ "$bound" != "$address" ] && grep -Fqx "$bound:$port" private-sockets; then
      fail "Port $port cannot have both a public and a private proxy: $address is translated onto $bound. Give one another port"
    fi
  done <listeners
}

has_no_overrides() {
  overrides=$(sh ./overrides.sh) && [ -z "$overrides" ]
}

# Reloads HAProxy if it was changed through its admin socket. The new process knows only the configuration.
undo_overrides() {
  if ! has_no_overrides; then
    echo 'Running systemctl reload haproxy'
    systemctl reload haproxy
    retry 30 has_no_overrides || fail "A reload did not undo this: $(sh ./overrides.sh)"
  fi
  watch_command 'the live state of its proxies' 'sh ./overrides.sh'
}

require_debian
if grep -q '^  bind no-public-address:' proxies.cfg; then
  fail "$PROVISIONING_HOSTNAME has no public address to listen on"
fi
if [ -z "$VAR_CERTIFICATE" ] && grep -q '^  bind .*CERTIFICATE' proxies.cfg; then
  fail 'A proxy with tls: true needs the variable certificate'
fi
apt_install iproute2
while read -r listen port _; do
  private_socket "$listen" "$port"
done <listeners >private-sockets
refuse_shared_socket
translated_proxies >bound-proxies.cfg

# These checks come first, so that a refused install does not close another program's port.
refuse_foreign haproxy "$HAPROXY_CONFIG"
while read -r socket; do
  require_port haproxy "$socket" "$HAPROXY_CONFIG"
done <private-sockets
keep_private "$(cat private-sockets)" "$VAR_TRUSTED"
run_haproxy bound-proxies.cfg "$VAR_MAX_CONNECTIONS" "$VAR_CERTIFICATE"
undo_overrides
reopen_old_ports
