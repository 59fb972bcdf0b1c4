# Checks that the snapshot suits this cluster, restores it into scratch space, and prints its revision and size.
# shellcheck source-path=SCRIPTDIR/..
. ./lib/common.sh
. ./lib/checks.sh
. ./lib/encryption.sh
. ./backup/snapshot.sh
. ./shared/backup.sh

require_holders files/control-plane.txt

differences=$(object_settings | awk 'NR == FNR { saved[$1] = $2; next }
  saved[$1] != $2 { print "The snapshot needs a cluster whose " $1 " is " saved[$1] ", not " $2 }' "$PROVISIONING_BACKUP/settings" -)
if [ -n "$differences" ]; then
  fail "$differences"
fi

# An API server reads what its own minor version and the one before it have stored.
saved=$(cat "$PROVISIONING_BACKUP/version")
case $(($(minor "$VAR_VERSION") - $(minor "$saved"))) in
  0 | 1) ;;
  *) fail "The snapshot is of Kubernetes $saved, and needs that minor version or the next, not $VAR_VERSION" ;;
esac

# restore.sh can add keys that this package has made to others that it has made.
can_decrypt() {
  if [ "$(encryption_file)" = "$ENCRYPTION" ]; then
    keys_in "$PROVISIONING_BACKUP/encryption.yaml" | grep -q .
  else
    [ -n "$(encryption_file)" ]
  fi
}
if [ -e "$PROVISIONING_BACKUP/encryption.yaml" ] && ! can_decrypt; then
  fail "The snapshot's objects are encrypted. First give each API server the keys in the snapshot's encryption.yaml"
fi
openssl pkey -pubin -in "$PROVISIONING_BACKUP/pki/sa.pub" -noout

unpack "$PROVISIONING_BACKUP/trial"
in_etcd_image etcdutl snapshot status "$SNAPSHOT" --write-out table
rm -r "$PROVISIONING_BACKUP/trial"
