# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh

# An install that was refused must not take the etcd that it found.
grep -sqxF "# Cluster: $PROVISIONING_NAME" "$CONFIG" || exit 0

rm -f /etc/systemd/system/etcd.service.d/provisioning.conf
remove_service etcd
apt_remove etcd-server
if [ "$VAR_DELETE_DATA" = true ]; then
  rm -rf "$DATA" "$PKI" "$VAR_DATA_DIR/member-id" "$VAR_DATA_DIR/restoring" "$VAR_DATA_DIR"/replaced-*
else
  echo "Kept the data and keys in $VAR_DATA_DIR"
fi
rm -f /etc/etcd/client.env "$CONFIG"
