# The HAProxy that all apps of a server share. Each app adds one file of routes, with a backend for each of its domains.

PROXY=/etc/provisioning-proxy
PROXY_UNIT=provisioning-proxy
PROXY_SOCKET=/run/provisioning-proxy/master.sock
OWN_ROUTES=$PROXY/routes.$PROVISIONING_NAME.cfg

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
  mkdir -p "$PROXY"
  # A link that leads nowhere would keep HAProxy from starting.
  find "$PROXY" -xtype l -delete
  refuse_taken_domains
  prepare_https

  if [ -n "$VAR_CERTIFICATE" ]; then
    refuse_unfit_certificate
    : >acme-domains
  else
    cp shared/https/domains acme-domains
  fi
}

# Prints the names of this app's backends. `_` stands for any label, and alone for any name.
backend_names() {
  if [ -s shared/https/domains ]; then
    sed 's/^\*/_/; s/^/site:/' shared/https/domains
  else
    echo site:_
  fi
}

refuse_taken_domains() (
  for backend in $(backend_names); do
    other=$(grep -lsxF "backend $backend" "$PROXY"/routes.*.cfg | grep -vxF "$OWN_ROUTES" | sed 's/.*routes\.//; s/\.cfg$//')
    if [ -n "$other" ] && [ "$backend" = site:_ ]; then
      fail "The app $other has no domains either, and so gets all other requests here. Give one of the two \`domains\`"
    elif [ -n "$other" ]; then
      fail "The app $other serves $(echo "${backend#site:}" | tr _ '*') on this server"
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

routes_to() (
  for backend in $(backend_names); do
    echo "backend $backend"
    if [ "$backend" != site:_ ]; then
      echo '  http-request redirect scheme https code 308 unless { ssl_fc }'
    fi
    echo "  server app 127.0.0.1:$1"
  done
)

# point_proxy_at PORT. A release needs no reload, so the other apps' connections stay as they are.
point_proxy_at() (
  routes_to "$1" | put_file_unwatched - "$APP/current/routes.cfg" >/dev/null
  ln -sfn "$APP/current/routes.cfg" "$OWN_ROUTES"
  watch_command 'its link to the proxy' "readlink $OWN_ROUTES"
  use_own_certificate "$VAR_CERTIFICATE"
  proxy_configuration | put_file - "$PROXY/base.cfg"
  put_file shared/app/proxy.service "/etc/systemd/system/$PROXY_UNIT.service"
  keep_running "$PROXY_UNIT"
  wanted=$({ cat "$PROXY/base.cfg" && routes_to 0 && printf %s "$VAR_CERTIFICATE"; } | sha256sum)
  if [ -n "${PROVISIONING_REPAIR:-}" ] || [ "$wanted" != "$(cat "$APP/loaded" 2>/dev/null)" ]; then
    reload_proxy
    echo "$wanted" >"$APP/loaded"
  fi
  retry 10 tell_workers "$1"
)

# Prints the process ids of HAProxy's workers. The first is the newest, and the others still end their connections.
workers() {
  echo 'show proc' | socat -t 5 - "$PROXY_SOCKET" | awk '$2 == "worker" { print $1 }' | grep .
}

# tell_workers PORT. An old worker needs it too, since its idle connections may yet bring a request.
tell_workers() {
  pids=$(workers) || return 1
  for pid in $pids; do
    for backend in $(backend_names); do
      said=$(echo "@!$pid set server $backend/app addr 127.0.0.1 port $1" | socat -t 5 - "$PROXY_SOCKET") || return 1
      case $said in
        *'port changed'* | *'no need to change'* | *'nothing changed'* | *'No such backend'*) ;;
        *) echo "HAProxy does not take the new port: $said" && return 1 ;;
      esac
    done
  done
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

# Takes this app out of the proxy, and removes the proxy with the last one.
leave_proxy() {
  if [ ! -d "$PROXY" ]; then
    return 0
  fi
  was_routed=$(readlink "$OWN_ROUTES" || true)
  rm -f "$OWN_ROUTES" "$APP/loaded"
  use_own_certificate ''
  drop_https_sites /dev/null
  if [ -z "$(find "$PROXY" -name 'routes.*.cfg')" ]; then
    remove_service "$PROXY_UNIT"
    remove_https
    rm -rf "$PROXY" "/etc/systemd/system/$PROXY_UNIT.service"
  elif [ -n "$was_routed" ] && systemctl is-active --quiet "$PROXY_UNIT"; then
    reload_proxy
  fi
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
  http-request set-var(txn.exact) 'req.hdr(host),lower,regsub("[.]?(:[0-9]+)?\$",""),regsub(^,site:)'
  http-request set-var(txn.wildcard) 'var(txn.exact),regsub("^[^.]*",site:_)'
  http-request set-var(txn.any) str(site:_)
$(https_rules)
  use_backend %[var(txn.exact)] if { var(txn.exact),nbsrv gt 0 }
  use_backend %[var(txn.wildcard)] if { var(txn.wildcard),nbsrv gt 0 }
  use_backend %[var(txn.any)] if { var(txn.any),nbsrv gt 0 }
  default_backend provisioning:none

backend provisioning:none
  http-request return status 404 content-type text/plain string "No app has this name.\\n"

$(https_backend)
END
}
