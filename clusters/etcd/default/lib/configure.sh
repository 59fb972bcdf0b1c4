# Checks and writes this member's configuration.

# True unless this install starts or joins the cluster.
is_member_already() {
  [ -z "${PROVISIONING_BOOTSTRAP:-}${JOIN_MEMBER_ID:-}" ]
}

check_settings() {
  if [ "$VAR_CLIENT_PORT" = "$VAR_PEER_PORT" ]; then
    fail 'client_port and peer_port must differ'
  fi
  [ "$VAR_ELECTION_TIMEOUT_MS" -ge $((5 * VAR_HEARTBEAT_MS)) ] || fail 'election_timeout_ms must be at least five times heartbeat_ms'
  if [ "$ADDRESS" = 127.0.0.1 ] && [ "$(wc -l <members)" -gt 1 ]; then
    fail "$PROVISIONING_HOSTNAME has no private address for the other members to reach. Give it one, or set network: public"
  fi
  # A member's configuration that names no cluster was deleted or overwritten. The install writes it again.
  if is_member_already && ! grep -sq '^# Cluster: ' "$CONFIG"; then
    return 0
  fi
  if [ -e "$CONFIG" ]; then
    grep -qxF "# Cluster: $PROVISIONING_NAME" "$CONFIG" || fail "$PROVISIONING_HOSTNAME is a member of another etcd cluster: see $CONFIG"
  elif systemctl is-active --quiet etcd; then
    fail "$PROVISIONING_HOSTNAME runs an etcd that this package did not install. Back it up and stop it first"
  fi
}

# Prints the IP address that etcd binds. It differs from ADDRESS where that is a DNS name, or is translated.
bound_address() {
  ip=$(resolve_address "$(bind_address "$ADDRESS")")
  [ -n "$(ip -o address show to "$ip" 2>/dev/null)" ] || fail "$ADDRESS is not on any interface of $PROVISIONING_HOSTNAME"
  echo "$ip"
}

# The members are trusted by address, since their private network may use a range that is not reserved for one.
close_private_ports() {
  keep_private "$(private_socket "$VAR_NETWORK" "$VAR_CLIENT_PORT") $(private_socket "$VAR_NETWORK" "$VAR_PEER_PORT")" \
    "$VAR_TRUSTED $(cut -d ' ' -f 2 members | resolve_addresses)"
}

# configuration BOUND_IP: prints the environment file of etcd. Any change to it restarts the member.
configuration() (
  listen=$LOCAL_URL
  if [ "$1" != 127.0.0.1 ]; then
    listen=$listen,$(url "$1" "$VAR_CLIENT_PORT")
  fi
  cat <<END
# Written by provisioning, format 1.
# Cluster: $PROVISIONING_NAME
ETCD_NAME=$PROVISIONING_HOSTNAME
ETCD_DATA_DIR=$DATA
ETCD_INITIAL_CLUSTER_STATE=existing
ETCD_LISTEN_CLIENT_URLS=$listen
ETCD_ADVERTISE_CLIENT_URLS=$(url "$ADDRESS" "$VAR_CLIENT_PORT")
ETCD_LISTEN_PEER_URLS=$(url "$1" "$VAR_PEER_PORT")
ETCD_INITIAL_ADVERTISE_PEER_URLS=$PEER_URL
ETCD_CERT_FILE=$PKI/member.crt
ETCD_KEY_FILE=$PKI/member.key
ETCD_TRUSTED_CA_FILE=$PKI/ca.crt
ETCD_CLIENT_CERT_AUTH=true
ETCD_PEER_CERT_FILE=$PKI/member.crt
ETCD_PEER_KEY_FILE=$PKI/member.key
ETCD_PEER_TRUSTED_CA_FILE=$PKI/ca.crt
ETCD_PEER_CLIENT_CERT_AUTH=true
ETCD_PEER_CERT_ALLOWED_CN=$MEMBER_NAME
ETCD_SNAPSHOT_COUNT=$VAR_SNAPSHOT_COUNT
ETCD_QUOTA_BACKEND_BYTES=$((VAR_QUOTA_MB * 1024 * 1024))
ETCD_AUTO_COMPACTION_RETENTION=$VAR_HISTORY_HOURS
ETCD_HEARTBEAT_INTERVAL=$VAR_HEARTBEAT_MS
ETCD_ELECTION_TIMEOUT=$VAR_ELECTION_TIMEOUT_MS
ETCD_PRE_VOTE=true
ETCD_LOGGER=zap
END
  # etcd 3.4 refuses to start on arm64 without this setting.
  architecture=$(dpkg --print-architecture)
  if [ "$architecture" = arm64 ]; then
    echo ETCD_UNSUPPORTED_ARCH=arm64
  fi
)

# needs_restart NEW_CONFIGURATION: true if that differs from the old one, or a file of the service was edited by hand,
# after which the service has no stamp.
needs_restart() {
  if ! is_member_already && [ ! -e "$CONFIG" ]; then
    return 1
  fi
  ! cmp -s "$1" "$CONFIG" || [ ! -e "$SERVICE_STAMPS/etcd/restart" ]
}

write_unit() {
  start_only_with etcd "$CONFIG"
  start_after_network etcd
  start_only_with_volumes etcd "$VAR_DATA_DIR"
  # Any change to this file restarts the member.
  put_file - /etc/systemd/system/etcd.service.d/provisioning.conf <<END
[Unit]
RequiresMountsFor=$VAR_DATA_DIR

[Service]
# With Type=notify, a member that waits for its quorum would be killed, and would hold up the boot.
Type=exec
EnvironmentFile=
EnvironmentFile=$CONFIG
EnvironmentFile=-$NEXT_START_SETTINGS
END
}

write_client_settings() {
  put_file - /etc/etcd/client.env <<END
export ETCDCTL_API=3 ETCDCTL_ENDPOINTS=$LOCAL_URL
export ETCDCTL_CACERT=$PKI/ca.crt ETCDCTL_CERT=$PKI/admin.crt ETCDCTL_KEY=$PKI/admin.key
END
}
