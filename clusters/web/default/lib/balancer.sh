install_balancer() {
  apt_install iproute2
  socket=$(own_socket) tls=''
  : >acme-domains
  # shellcheck disable=SC2016
  if [ -n "$VAR_CERTIFICATE" ]; then
    tls=' ssl crt "$CERTIFICATE"'
  elif [ -s shared/https/domains ]; then
    refuse_foreign haproxy "$HAPROXY_CONFIG"
    apt_install haproxy
    prepare_https
    cp shared/https/domains acme-domains
    tls=" $HTTPS_BIND"
  fi
  cat >proxies.cfg <<END
listen web
  bind $socket$tls
  http-request del-header X-Web-Check
  http-request set-header X-Forwarded-For %[src]
  http-request set-header X-Forwarded-Proto %[ssl_fc,iif(https,http)]
  # Where all backends are draining, as a lone one does, they go on getting requests for as long as they answer.
  use_backend draining if { nbsrv(web) eq 0 }
$(balancing 1)

backend draining
$(balancing 2)
END
  private=$(private_socket "$VAR_LISTEN" "$(site_port)")
  if [ -s shared/https/domains ]; then
    redirecting "${socket%:*}:80" >>proxies.cfg
    private="$private $(private_socket "$VAR_LISTEN" 80)"
  fi
  # These checks come first, so that a refused install does not close another program's port.
  for each in $private; do
    refuse_foreign haproxy "$HAPROXY_CONFIG"
    require_port haproxy "$each" "$HAPROXY_CONFIG"
  done
  keep_private "$private" "$VAR_TRUSTED"
  run_haproxy proxies.cfg "$VAR_MAX_CONNECTIONS" "$VAR_CERTIFICATE"
  reopen_old_ports
  if [ -s acme-domains ]; then
    keep_certificates haproxy acme-domains peers
  else
    remove_unused_https
  fi
}

# redirecting SOCKET: prints the frontend that sends clients from port 80 to HTTPS.
redirecting() (
  port=":$(site_port)"
  cat <<END

frontend plain
  mode http
  bind $1
$([ ! -s acme-domains ] || https_rules)
  default_backend redirect

backend redirect
  mode http
  http-request redirect code 308 location https://%[req.hdr(host),field(1,:)]${port%:443}%[pathq]

$([ ! -s acme-domains ] || https_backend)
END
)

# balancing CHECK: prints how requests reach the backends. One that is draining fails the check 1, and passes 2.
balancing() {
  cat - backends.cfg <<END
  mode http
  balance roundrobin
  # A reload of nginx closes idle connections, and would race with the next request on one.
  option http-server-close
  # A request that never arrived can always go to another backend. One that may have, only if it changes nothing.
  retry-on conn-failure empty-response response-timeout 502
  http-request disable-l7-retry unless METH_GET
  option httpchk
  http-check send meth GET uri $VAR_HEALTH_PATH hdr X-Web-Check $1
END
}
