# The HAProxy that all apps of a server share. It looks each request's host up in a map of NAME PORT lines, which is made
# of the file `routes` of every app's current version. A release changes the map of the running proxy, with no reload.

PROXY=/etc/provisioning-proxy.cfg
PROXY_UNIT=provisioning-proxy
PROXY_SOCKET=/run/provisioning-proxy/master.sock
PROXY_MAP=/run/provisioning-proxy/routes.map

# Installs what the proxy needs, and refuses what could not be served. It changes nothing that runs.
prepare_proxy() {
  if ! is_installed haproxy; then
    apt_install haproxy
    # Debian's own service would start at the next boot, with nothing to do.
    systemctl disable --quiet haproxy
  fi
  apt_install iproute2 socat
  if ! systemctl is-active --quiet "$PROXY_UNIT"; then
    taken=$(ss -Hltnp 'sport = :80 or sport = :443' | awk '{ print $4, $6; exit }')
    [ -z "$taken" ] || fail "Apps need the ports 80 and 443, and one is taken: $taken"
  fi
  refuse_taken_domains
  prepare_https

  if [ -n "$VAR_CERTIFICATE" ]; then
    refuse_unfit_certificate
    : >acme-domains
  else
    cp shared/https/domains acme-domains
  fi
}

# Prints this app's names in the map. `_` stands for any label, and alone for any name.
route_names() {
  if [ -s shared/https/domains ]; then
    sed 's/^\*/_/' shared/https/domains
  else
    echo _
  fi
}

all_routes() {
  cat "$APPS"/*/current/routes 2>/dev/null | sort
}

refuse_taken_domains() (
  for routes in "$APPS"/*/current/routes; do
    other=$(basename "${routes%/current/routes}")
    if [ "$other" = "$PROVISIONING_NAME" ] || [ ! -e "$routes" ]; then
      continue
    fi
    taken=$(cut -d' ' -f1 "$routes" | grep -m 1 -xF "$(route_names)" | tr _ '*')
    if [ "$taken" = '*' ]; then
      fail "The app $other has no domains either, and so gets all other requests here. Give one of the two \`domains\`"
    elif [ -n "$taken" ]; then
      fail "The app $other serves $taken on this server"
    fi
  done
)

# One certificate that HAProxy cannot load would stop it from starting, for all apps.
refuse_unfit_certificate() (
  umask 077
  trap 'rm -f own.pem' EXIT
  printf '%s\n' "$VAR_CERTIFICATE" >own.pem
  printf 'frontend check\n  bind :443 ssl crt own.pem\n' >check.cfg
  said=$(haproxy -c -f check.cfg 2>&1) || fail "HAProxy cannot use \`certificate\`: $(echo "$said" | grep -m 1 ALERT)"
  sed 's/^\*/www/' shared/https/domains | while read -r domain; do
    openssl x509 -in own.pem -noout -checkhost "$domain" | grep -q 'does match' || fail "\`certificate\` is not for $domain"
  done
)

routes_to() {
  route_names | sed "s/\$/ $1/"
}

# Gives the proxy this app's domains and certificate, and sends its requests to the current version.
join_proxy() (
  routes_to "$(current_port)" | put_file_unwatched - "$APP/current/routes" >/dev/null
  proxy_configuration >proxy.cfg
  # What the proxy has loaded is noted only afterwards, so the next run makes up for one that was cut short.
  wanted=$(printf %s "$VAR_CERTIFICATE" | cat proxy.cfg - | sha256sum)
  if [ -n "${PROVISIONING_REPAIR:-}" ] || [ "$wanted" != "$(cat "$APP/loaded" 2>/dev/null)" ]; then
    rm -f "$APP/loaded"
  fi
  drop_https_sites acme-domains
  use_own_certificate "$VAR_CERTIFICATE"
  put_file proxy.cfg "$PROXY"
  put_file shared/app/proxy.service "/etc/systemd/system/$PROXY_UNIT.service"
  keep_running "$PROXY_UNIT"
  if [ ! -e "$APP/loaded" ]; then
    reload_proxy
    echo "$wanted" >"$APP/loaded"
  fi
  update_routes
)

ask_proxy() {
  echo "$1" | socat -t 5 - "$PROXY_SOCKET"
}

# Prints the process ids of HAProxy's workers. The first is the newest, and the others still end their connections.
workers() {
  ask_proxy 'show proc' | awk '$2 == "worker" { print $1 }' | grep .
}

update_routes() {
  if systemctl is-active --quiet "$PROXY_UNIT"; then
    all_routes >wanted-routes
    # The lock keeps a renewal from starting a worker with the routes of a moment ago.
    (flock 9 && retry 20 update_workers) 9>>"$HTTPS/reload.lock"
  fi
}

# An old worker needs the routes too, since its idle connections may yet bring a request. This fails while a reload is
# under way, or if a worker ends meanwhile.
update_workers() {
  pids=$(workers) || return 1
  for pid in $pids; do
    routes_in "$pid" | awk -v map="$PROXY_MAP" '
      FILENAME == "-" { had[$1] = $2; next }
      had[$1] != $2 { print (had[$1] ? "set" : "add"), "map", map, $1, $2 }
      { delete had[$1] }
      END { for (name in had) print "del map", map, name }' - wanted-routes |
      while read -r command; do
        ask_proxy "@!$pid $command" >/dev/null
      done
    if ! routes_in "$pid" | cmp -s - wanted-routes; then
      echo "The proxy's worker $pid does not take the new routes"
      return 1
    fi
  done
}

routes_in() {
  ask_proxy "@!$1 show map $PROXY_MAP" | awk '$1 ~ /^0x/ { print $2, $3 }' | sort -u
}

reload_proxy() (
  before=$(retry 10 workers | head -n 1)
  if ! systemctl reload "$PROXY_UNIT"; then
    haproxy -c -f "$PROXY" || true
    fail 'The proxy refuses its new configuration'
  fi
  retry 30 has_new_worker "$before"
)

has_new_worker() {
  newest=$(workers | head -n 1)
  [ "${newest:-$1}" != "$1" ] || fail 'The proxy did not take its new configuration'
}

# The hook `drain`. A reload has the proxy close each open connection after its next answer, so that a client which keeps
# its connection makes a new one, and a load balancer can send that elsewhere.
end_connections() (
  if [ "$PROVISIONING_ROLE" != web ] || [ -z "$(ss -Htn state established 'sport = :80 or sport = :443')" ]; then
    exit 0
  fi
  (flock 9 && reload_proxy) 9>>"$HTTPS/reload.lock"
  deadline=$(($(date +%s) + VAR_DRAIN_TIMEOUT))
  while [ "$(workers | wc -l)" -gt 1 ] && [ "$(date +%s)" -lt "$deadline" ]; do
    sleep 0.2
  done
)

# Takes this app out of the proxy, and removes the proxy with the last one.
leave_proxy() {
  if [ ! -e "$PROXY" ]; then
    return 0
  fi
  rm -f "$APP/current/routes"
  use_own_certificate ''
  drop_https_sites /dev/null
  if [ -z "$(all_routes)" ]; then
    remove_service "$PROXY_UNIT"
    rm -f "$PROXY" "/etc/systemd/system/$PROXY_UNIT.service"
    remove_unused_https
  else
    update_routes
  fi
  rm -f "$APP/loaded"
}

ipv6_binds() {
  if [ -e /proc/net/if_inet6 ]; then
    printf '  bind :::80 v6only\n  bind :::443 v6only %s\n' "$HTTPS_BIND"
  fi
}

proxy_configuration() {
  cat <<END
# Written by provisioning for all apps of this server, format 1.
global
  chroot /var/lib/haproxy
  user haproxy
  group haproxy
  maxconn 8000
  hard-stop-after 1h
  ssl-default-bind-options ssl-min-ver TLSv1.2

defaults
  mode http
  timeout connect 2s
  timeout http-request 10s
  timeout http-keep-alive 60s
  timeout client 60s
  timeout server 5m
  timeout tunnel 1h
  retries 3
  # Each request gets a new connection to the app, and so reaches a new version at once.
  option http-server-close
  http-reuse never
  # A reload would otherwise close idle connections just as their clients use them.
  option idle-close-on-response

frontend apps
  bind :80
  bind :443 $HTTPS_BIND
$(ipv6_binds)
  http-request del-header Forwarded
  http-request del-header X-Forwarded-Host
  http-request set-header X-Forwarded-For %[src]
  http-request set-header X-Forwarded-Proto %[ssl_fc,iif(https,http)]
  # Closes a connection with its first answer after 20 seconds. Its client then follows DNS or a load balancer anew,
  # before a balancer's drain_timeout is up.
  http-request set-var(sess.since) date unless { var(sess.since) -m found }
  http-after-response set-header Connection close if { date,sub(sess.since) gt 20 } { var(sess.since) -m found } !{ status 101 }
$(https_rules)
  default_backend app

backend app
  http-request set-var(txn.host) 'req.hdr(host),lower,regsub("[.]?(:[0-9]+)?\$","")'
  acl is_routed var(txn.port) -m found
  http-request set-var(txn.port) var(txn.host),map_str($PROXY_MAP)
  http-request set-var(txn.port) 'var(txn.host),regsub("^[^.]*[.]",_.),map_str($PROXY_MAP)' unless is_routed
  http-request redirect scheme https code 308 if is_routed !{ ssl_fc }
  http-request set-var(txn.port) str(_),map_str($PROXY_MAP) unless is_routed
  http-request return status 404 content-type text/plain string "No app has this name.\\n" unless is_routed
  http-request set-dst ipv4(127.0.0.1)
  http-request set-dst-port var(txn.port)
  server app 0.0.0.0:0

$(https_backend)
END
}
