# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh

# Leaves alone an etcd that this cluster did not configure. The install was then refused, and it is someone else's.
if ! grep -sqxF "# Cluster: $PROVISIONING_NAME" "$CONFIG"; then
  remove_private_rules
  exit 0
fi

if [ "$VAR_DELETE_DATA" = true ]; then
  require_volumes "$VAR_DATA_DIR"
fi
rm -f /etc/systemd/system/etcd.service.d/provisioning.conf
remove_service etcd
remove_private_rules
apt_remove etcd-server
if [ "$VAR_DELETE_DATA" = true ]; then
  rm -rf "$DATA" "$PKI" "$VAR_DATA_DIR/member-id" "$VAR_DATA_DIR/restoring" "$VAR_DATA_DIR"/replaced-*
else
  echo "Kept the data and keys in $VAR_DATA_DIR"
fi
rm -f /etc/etcd/client.env "$CONFIG"
