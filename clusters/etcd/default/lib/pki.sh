# The cluster's certificate authority, and the keys of this member. Every member holds the authority's key, so that
# any of them can admit the next. All other keys are made where they are used.

# The peer port accepts only certificates with this common name, so a client cannot pose as a member.
MEMBER_NAME=etcd-member
RENEW_SECONDS=$((365 * 24 * 3600))

new_key() {
  openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256
}

ensure_authority() (
  if [ -s "$PKI/ca.crt" ]; then
    exit 0
  fi
  key=$(new_key)
  printf '%s\n' "$key" | put_file_unwatched - "$PKI/ca.key" 600
  certificate=$(openssl req -x509 -new -key "$PKI/ca.key" -subj /CN=etcd-ca -days 10950 -addext keyUsage=critical,keyCertSign)
  printf '%s\n' "$certificate" | put_file_unwatched - "$PKI/ca.crt"
)

# sign_request FILE DAYS EXTENSION…
sign_request() (
  request=$1 days=$2
  shift 2
  printf '%s\n' basicConstraints=critical,CA:FALSE keyUsage=critical,digitalSignature "$@" >extensions
  openssl x509 -req -in "$request" -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -set_serial "0x$(openssl rand -hex 16)" \
    -days "$days" -extfile extensions 2>signing.log || fail "$(cat signing.log)"
)

# ensure_certificate FILE_NAME COMMON_NAME EXTENSION…: issues it if it is missing, damaged, differs or ends within a year.
ensure_certificate() (
  base=$PKI/$1 subject=/CN=$2
  shift 2
  if ! openssl pkey -in "$base.key" -noout 2>/dev/null; then
    key=$(new_key)
    printf '%s\n' "$key" | put_file_unwatched - "$base.key" 600
    rm -f "$base.crt"
  fi
  # The first line of the file records what it was issued for, so that a change shows. PEM readers skip that line.
  purpose="Issued for $subject $*"
  if grep -sqxF "$purpose" "$base.crt" && openssl verify -CAfile "$PKI/ca.crt" "$base.crt" >/dev/null 2>&1 &&
    [ "$(openssl x509 -in "$base.crt" -noout -pubkey)" = "$(openssl pkey -in "$base.key" -pubout)" ] &&
    openssl x509 -in "$base.crt" -noout -checkend "$RENEW_SECONDS" >/dev/null; then
    exit 0
  fi
  openssl req -new -key "$base.key" -subj "$subject" -out request.csr
  certificate=$(sign_request request.csr 3650 "$@")
  printf '%s\n' "$purpose" "$certificate" | put_file_unwatched - "$base.crt"
)

# ensure_certificates BOUND_IP: the member's certificate names the address that etcd binds and the one that it
# advertises.
ensure_certificates() (
  names=IP:127.0.0.1,DNS:localhost,DNS:$PROVISIONING_HOSTNAME,IP:$1
  advertised_ip=$(resolve_address "$ADDRESS")
  if [ "$advertised_ip" != "$1" ]; then
    names=$names,IP:$advertised_ip
  fi
  if [ "$ADDRESS" != "$advertised_ip" ]; then
    names=$names,DNS:$ADDRESS
  fi
  ensure_certificate member "$MEMBER_NAME" extendedKeyUsage=serverAuth,clientAuth "subjectAltName=$names"
  # The common name is root, etcd's own administrator, so that the scripts keep working after `etcdctl auth enable`.
  ensure_certificate admin root extendedKeyUsage=clientAuth
)

# keep_mode PATH MODE USER: sets and watches its mode and owner, but not its content.
keep_mode() {
  if [ ! -e "$1" ]; then
    return 0
  fi
  chown "$3:$3" "$1"
  chmod "$2" "$1"
  watch_command "the mode or owner of $1" "[ ! -e $1 ] || stat -L -c '%a %U' $1 | sed '/^$2 $3\$/d'"
}

# The content of these files is not watched. No install can put back the authority's, and damage to the others fails
# the health check.
protect_keys() {
  keep_mode "$VAR_DATA_DIR" 700 etcd
  keep_mode "$PKI/ca.key" 600 root
  keep_mode "$PKI/admin.key" 600 root
  keep_mode "$PKI/member.key" 600 etcd
  for name in ca admin member; do
    keep_mode "$PKI/$name.crt" 644 root
    watch_certificate "$PKI/$name.crt"
  done
}
