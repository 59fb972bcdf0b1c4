# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh
. ./lib/membership.sh
. ./lib/member.sh
. ./lib/pki.sh
. ./lib/configure.sh

install_programs() {
  if ! is_installed etcd-server; then
    start_only_with etcd "$CONFIG"
  fi
  apt_install etcd-server etcd-client openssl iproute2
  if [ ! -x /usr/bin/etcd ] || [ ! -x /usr/bin/etcdctl ]; then
    apt_get update
    without_autostart apt_get install --reinstall --no-install-recommends --no-remove etcd-server etcd-client
  fi
  watch_command 'the set of programs' 'find /usr/bin/etcd /usr/bin/etcdctl -executable'
  version=$(package_version etcd-server)
  dpkg --compare-versions "$version" ge 3.4 || fail "This system has etcd $version, and learners need 3.4 or later"
  # Disables an etcd that has no configuration of ours yet. At the next boot, it would start a cluster of its own.
  if [ ! -e "$CONFIG" ]; then
    systemctl disable --quiet etcd
  fi
}

# Stores the cluster's authority, and moves away the data of any earlier member, which a volume or an uninstall may
# have left.
prepare_to_join() {
  if [ "$(cat "$VAR_DATA_DIR/member-id" 2>/dev/null)" != "$JOIN_MEMBER_ID" ]; then
    stop_member
    set_aside "$DATA" "$PKI"
    echo "$JOIN_MEMBER_ID" | put_file_unwatched - "$VAR_DATA_DIR/member-id"
  fi
  printf '%s\n' "$JOIN_CA_KEY" | put_file_unwatched - "$PKI/ca.key" 600
  printf '%s\n' "$JOIN_CA_CERTIFICATE" | put_file_unwatched - "$PKI/ca.crt"
}

bootstrap() {
  stop_member
  if has_data; then
    echo "Founding the cluster on the data in $DATA"
    chown -R etcd:etcd "$DATA"
    start_member ETCD_FORCE_NEW_CLUSTER=true
  else
    start_member ETCD_INITIAL_CLUSTER_STATE=new "ETCD_INITIAL_CLUSTER=$PROVISIONING_HOSTNAME=$PEER_URL" \
      "ETCD_INITIAL_CLUSTER_TOKEN=$(openssl rand -hex 16)"
  fi
}

# Tells the cluster this member's peer URL, if its address or port has changed.
update_peer_url() {
  entry=$(member_entry "$LOCAL_URL" "$PROVISIONING_HOSTNAME" "$PEER_URL")
  case $entry in
    *" $PEER_URL "*) ;;
    *) retry "$RETRY_SECONDS" etcdctl_at "$LOCAL_URL" member update "${entry%% *}" --peer-urls "$PEER_URL" ;;
  esac
}

require_debian
check_settings
require_volumes "$VAR_DATA_DIR"
if is_member_already && ! has_data; then
  fail "$DATA holds no data. If data_dir changed, change it back. If the data is lost: provisioning server replace $PROVISIONING_HOSTNAME"
fi
install_programs
ip=$(bound_address)

install -d -o etcd -g etcd -m 700 "$VAR_DATA_DIR"
if [ -n "${JOIN_MEMBER_ID:-}" ]; then
  prepare_to_join
elif [ -n "${PROVISIONING_BOOTSTRAP:-}" ]; then
  ensure_authority
fi
ensure_certificates "$ip"
protect_keys

configuration "$ip" >etcd.env
if needs_restart etcd.env; then
  refuse_restart_without_quorum
fi
close_private_ports
put_file etcd.env "$CONFIG"
write_unit
write_client_settings

if [ -n "${PROVISIONING_BOOTSTRAP:-}" ]; then
  bootstrap
elif has_data; then
  start_member
else
  join "$JOIN_INITIAL_CLUSTER"
fi
update_peer_url
reopen_old_ports

endpoints=$(client_urls <members | paste -sd , -)
output endpoints "${endpoints:-$LOCAL_URL}"
output software_version "$(package_version etcd-server)"
printf 'ca_certificate<<END\n%s\nEND\n' "$(cat "$PKI/ca.crt")" >>"$PROVISIONING_OUTPUT"
