# HTTPS for a package that runs HAProxy: certificates from an ACME authority, which the members of a cluster share.
# Needs shared/system. The package has the variables domains, acme_directory, acme_email and acme_trust.
#
#   $HTTPS/server.pem, server.crt   this server's own key. HAProxy shows it for a name that has no certificate
#   $HTTPS/sites/DOMAIN/            owner, settings, peers, and what renew.sh keeps: cert.pem or cert.pem.error
#   $HTTPS/live/                    links to the certificates that exist, which HAProxy loads

HTTPS=/var/lib/provisioning-https
HTTPS_SCRIPTS=/usr/local/lib/provisioning-https
HTTPS_USER=provisioning-https
# For a `bind` line.
# shellcheck disable=SC2034
HTTPS_BIND="ssl crt $HTTPS/server.pem crt $HTTPS/live/ alpn h2,http/1.1"

# Prints the rules of a frontend on port 80 that send the authority and the other members to answer.sh.
https_rules() {
  cat <<'END'
  acl is_for_certificates path_reg '^/\.well-known/(acme-challenge|provisioning)(/[A-Za-z0-9_-][A-Za-z0-9_.-]{0,252}){1,3}$'
  use_backend provisioning:https if is_for_certificates METH_GET !{ ssl_fc }
END
}

https_backend() {
  cat <<'END'
backend provisioning:https
  mode http
  http-request set-uri %[path]
  server answer unix@/provisioning-https.sock
END
}

# Sets up all that HAProxy's configuration names. Call it once HAProxy is installed, and before it loads that.
prepare_https() {
  apt_install curl openssl
  if ! id "$HTTPS_USER" >/dev/null 2>&1; then
    useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin "$HTTPS_USER"
  fi
  install -d -m 750 -g "$HTTPS_USER" "$HTTPS" "$HTTPS/sites" "$HTTPS/live"
  install -d -m 755 "$HTTPS/challenges" "$HTTPS/challenges/.well-known" "$HTTPS/challenges/.well-known/acme-challenge"
  # A link that leads nowhere would keep HAProxy from starting.
  find "$HTTPS/live" -xtype l -delete
  if ! { openssl pkey -in "$HTTPS/server.pem" -noout && openssl x509 -in "$HTTPS/server.pem" -noout; } 2>/dev/null; then
    (umask 077 && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 36500 \
      -subj '/CN=no certificate yet' -keyout server.key -out server.crt 2>/dev/null)
    cat server.crt server.key | put_file_unwatched - "$HTTPS/server.pem" 600 >/dev/null
    rm server.key
  fi
  # Writing it back from its two parts drops whatever else an edit has added.
  { openssl x509 -in "$HTTPS/server.pem" && openssl pkey -in "$HTTPS/server.pem"; } | put_file - "$HTTPS/server.pem" 600 >/dev/null
  openssl x509 -in "$HTTPS/server.pem" | put_file - "$HTTPS/server.crt" >/dev/null
  put_file shared/https/answer.sh "$HTTPS_SCRIPTS/answer.sh"
  put_file shared/https/answer@.service /etc/systemd/system/provisioning-https-answer@.service
  put_file shared/https/answer.socket /etc/systemd/system/provisioning-https-answer.socket
  keep_running provisioning-https-answer.socket
}

# keep_certificates UNIT DOMAINS_FILE PEERS_FILE: gets and renews a certificate for each domain, and for no other of this
# install. UNIT is reloaded for each new one. PEERS_FILE has a line HOSTNAME ADDRESS for each member that serves them.
# Call it once HAProxy runs. It waits for the first try, and does not fail if that brings no certificate.
keep_certificates() (
  unit=$1 domains=$2 peers=$3
  drop_https_sites "$domains"
  if [ ! -s "$domains" ]; then
    exit 0
  fi
  apt_install lego ca-certificates
  has_changed=$(put_file shared/https/renew.sh "$HTTPS_SCRIPTS/renew.sh")
  put_file shared/https/renew.service /etc/systemd/system/provisioning-https.service
  while read -r domain; do
    written=$(write_https_site "$domain" "$unit" "$peers")
    if [ -n "$written" ] || [ -n "${PROVISIONING_REPAIR:-}" ]; then
      rm -f "$HTTPS/sites/$domain/cert.pem.error" "$HTTPS/sites/$domain/refusals"
      has_changed=1
    fi
  done <"$domains"
  if [ -n "$has_changed" ]; then
    # Ends its pause. The lock keeps an order from being cut short.
    flock "$HTTPS/lock" systemctl try-restart provisioning-https 2>/dev/null || true
  fi
  keep_running provisioning-https
  await_first_try "$domains"
)

# write_https_site DOMAIN UNIT PEERS_FILE: prints something if it has changed a file.
write_https_site() (
  site=$HTTPS/sites/$1
  install -d -m 750 -g "$HTTPS_USER" "$site"
  echo "$PROVISIONING_NAME" | put_file - "$site/owner"
  # A rollback brings the members of its time. The newer list stays, since one of those may be lost by now.
  if [ -z "$(find "$site/peers" -newer "$3" 2>/dev/null)" ]; then
    awk -v own="$PROVISIONING_HOSTNAME" 'NF == 2 && $1 != own' "$3" | put_file_unwatched - "$site/peers"
    touch --reference "$3" "$site/peers"
  fi
  watch_path "$site/peers"
  if [ -e "$HTTPS/dropped/$1.pem" ]; then
    mv "$HTTPS/dropped/$1.pem" "$site/cert.pem"
  fi
  printf '%s\n' "$VAR_ACME_TRUST" | put_file_unwatched - "$site/trust"
  printf '%s\n' "$PROVISIONING_HOSTNAME" "$2" "$VAR_ACME_DIRECTORY" "${VAR_ACME_EMAIL:-hostmaster@$1}" |
    put_file - "$site/settings"
  watch_certificate "$site/cert.pem"
)

await_first_try() (
  deadline=$(($(date +%s) + 90))
  while read -r domain; do
    site=$HTTPS/sites/$domain
    until [ -e "$HTTPS/live/$domain.pem" ] || [ -s "$site/cert.pem.error" ] || [ "$(date +%s)" -ge "$deadline" ]; do
      sleep 0.2
    done
    cat "$site/cert.pem.error" 2>/dev/null || true
  done <"$1"
  # renew.sh holds its lock until HAProxy has the new certificates.
  flock --timeout 10 "$HTTPS/lock" true || true
)

# drop_https_sites KEPT_FILE: forgets this install's domains, except those in the file. Their certificates are set aside,
# so that a release which is rolled back and made again does not ask the authority twice.
drop_https_sites() (
  for site in "$HTTPS"/sites/*; do
    if grep -qsxF "$PROVISIONING_NAME" "$site/owner" && ! grep -qxF "${site##*/}" "$1"; then
      install -d -m 700 "$HTTPS/dropped"
      find "$HTTPS/dropped" -type f -mtime +90 -delete
      [ ! -e "$site/cert.pem" ] || cp -p "$site/cert.pem" "$HTTPS/dropped/${site##*/}.pem"
      flock "$HTTPS/lock" rm -rf "$HTTPS/live/${site##*/}.pem" "$site"
    fi
  done
  if [ -z "$(ls "$HTTPS/sites" 2>/dev/null)" ] && [ -e /etc/systemd/system/provisioning-https.service ]; then
    remove_service provisioning-https
    rm /etc/systemd/system/provisioning-https.service
  fi
)

# use_own_certificate PEM: has HAProxy load it from its next reload on. An empty one removes it.
use_own_certificate() (
  own=$HTTPS/own/$PROVISIONING_NAME.pem
  link=$HTTPS/live/_$PROVISIONING_NAME.pem
  if [ -z "$1" ]; then
    rm -f "$link" "$own"
    exit 0
  fi
  printf '%s\n' "$1" | put_file - "$own" 600
  ln -sfn "$own" "$link"
)

# Forgets this install's domains, and removes the rest too unless another install or the apps' proxy needs it.
remove_unused_https() {
  if [ ! -d "$HTTPS" ]; then
    return 0
  fi
  drop_https_sites /dev/null
  if [ -n "$(ls "$HTTPS/sites")" ] || [ -e /etc/provisioning-proxy.cfg ]; then
    return 0
  fi
  remove_service provisioning-https-answer.socket
  rm -rf /etc/systemd/system/provisioning-https-answer* "$HTTPS_SCRIPTS" "$HTTPS"
}
