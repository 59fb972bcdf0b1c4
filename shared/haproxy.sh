# HAProxy, for the packages that run it. Needs shared/debian.sh, shared/retry.sh and shared/proxy.sh.

HAPROXY_CONFIG=/etc/haproxy/haproxy.cfg
HAPROXY_SOCKET=/run/haproxy/status.sock
HAPROXY_KEYS=/etc/haproxy/provisioning

# run_haproxy PROXIES_FILE MAX_CONNECTIONS PEM. The file can say `ssl crt "$CERTIFICATE"` where PEM is not empty.
run_haproxy() (
  refuse_foreign haproxy "$HAPROXY_CONFIG"
  apt_install haproxy curl iproute2

  # Named after its content, so that the running configuration keeps its own until the new one has taken.
  certificate=$HAPROXY_KEYS/$(printf %s "$3" | digest_of).pem
  if [ -n "$3" ]; then
    install -d -m 700 "$HAPROXY_KEYS"
    printf '%s\n' "$3" | put_file - "$certificate" 600
  fi
  haproxy_preamble "$2" "$certificate" >preamble.cfg
  digest=$(digest_of preamble.cfg "$1")
  { cat preamble.cfg && haproxy_status "$digest" && cat "$1"; } >haproxy.cfg

  haproxy -c -f haproxy.cfg >check.log 2>&1 || fail "HAProxy refuses the new configuration: $(cat check.log)"
  # shellcheck disable=SC2013
  for socket in $(awk '$1 == "bind" && $2 ~ /^([0-9.]+|\[.*\]):[0-9]+$/ { print $2 }' "$1"); do
    require_port haproxy "$socket" "$HAPROXY_CONFIG"
  done
  activate haproxy haproxy.cfg "$HAPROXY_CONFIG" "$HAPROXY_SOCKET" "$digest"
  [ ! -d "$HAPROXY_KEYS" ] || find "$HAPROXY_KEYS" -type f ! -path "$certificate" -delete
  output software_version "$(package_version haproxy)"
)

haproxy_preamble() {
  cat <<END
$OWNER_LINE
global
  setenv CERTIFICATE $2
  log /dev/log local0 notice
  chroot /var/lib/haproxy
  user haproxy
  group haproxy
  maxconn $1
  stats socket /run/haproxy/admin.sock mode 600 level admin expose-fd listeners
  hard-stop-after 1h
  ssl-default-bind-options ssl-min-ver TLSv1.2

defaults
  log global
  timeout connect 2s
  timeout client 60s
  timeout server 60s
  timeout tunnel 1h
  timeout http-request 10s
  retries 3
  option redispatch 1
  # A reload would otherwise close idle connections just as their clients use them.
  option idle-close-on-response
  default-server inter 1s fall 2 rise 1 init-addr libc,none

END
}

haproxy_status() {
  cat <<END
listen provisioning:status
  mode http
  bind $HAPROXY_SOCKET mode 600
  http-request return status 200 content-type text/plain string $1 if { path /config }
  stats uri /stats

END
}

remove_haproxy() {
  if owns "$HAPROXY_CONFIG"; then rm -rf "$HAPROXY_KEYS"; fi
  withdraw haproxy "$HAPROXY_CONFIG"
}
