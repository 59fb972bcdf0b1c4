# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh
. ./lib/pki.sh

[ -n "${PROVISIONING_FILE:-}" ] || fail 'Name a certificate request with --file'
subject=$(openssl req -in "$PROVISIONING_FILE" -noout -subject -nameopt RFC2253 2>/dev/null) ||
  fail 'The file is not a certificate request in PEM form'
case $subject in
  *"CN=$MEMBER_NAME"*) fail "The name $MEMBER_NAME is kept for the members" ;;
esac
certificate=$(sign_request "$PROVISIONING_FILE" 730 extendedKeyUsage=clientAuth)
printf '%s\n' "$certificate" >"$PROVISIONING_FETCH/client.crt"
cp "$PKI/ca.crt" "$PROVISIONING_FETCH/ca.crt"
