# Starting and stopping this server's member.

# Settings for one start only. They are kept in memory, so that no later boot can found a second cluster.
ONCE=/run/etcd-once.env

has_data() {
  [ -d "$DATA/member/wal" ]
}

# set_aside PATH…: data is never deleted to make room for other data.
set_aside() (
  aside=''
  for path; do
    [ -e "$path" ] || continue
    aside=${aside:-$(mktemp -d "$VAR_DATA_DIR/replaced-$(date -u +%Y%m%dT%H%M%SZ)-XXX")}
    mv "$path" "$aside/"
    echo "Moved $path to $aside"
  done
)

stop_member() {
  systemctl stop etcd
  rm -f "$ONCE"
}

# start_member [SETTING…]: starts it, or restarts it if its configuration changed, and waits until it votes.
start_member() {
  printf '%s\n' "$@" >"$ONCE"
  trap 'rm -f "$ONCE"' EXIT
  ensure_service etcd restart "$CONFIG" "$PKI/ca.crt" /etc/systemd/system/etcd.service.d/provisioning.conf
  if ! retry "$PATIENCE" try_promoting || ! retry "$PATIENCE" ask "$HERE" endpoint health >/dev/null; then
    journalctl --unit etcd --lines 20 --no-pager --output cat >&2 || true
    fail "etcd on $PROVISIONING_HOSTNAME did not become healthy"
  fi
  rm -f "$ONCE"
  entry=$(entry_of "$HERE" "$PROVISIONING_HOSTNAME" "$PEER_URL")
  echo "${entry%% *}" | put_file - "$VAR_DATA_DIR/member-id"
}

# join INITIAL_CLUSTER
join() {
  start_member "ETCD_INITIAL_CLUSTER=$1"
}

# One or two members cannot restart without a pause, so only a larger cluster is guarded.
refuse_restart_without_quorum() {
  is_healthy "$HERE" || return 0
  count_others "$PROVISIONING_HOSTNAME"
  # shellcheck disable=SC2154
  if [ "$voters" -ge 2 ] && [ "$healthy" -lt "$(majority_of $((voters + 1)))" ]; then
    fail "Restarting etcd on $PROVISIONING_HOSTNAME would lose the quorum. Not healthy: $down"
  fi
}
