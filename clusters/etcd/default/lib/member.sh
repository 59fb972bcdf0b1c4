# Starting and stopping this server's member.

# Settings for the next start only, such as those that start a new cluster. The file is in /run, so that a reboot clears
# it and cannot start a second cluster.
NEXT_START_SETTINGS=/run/etcd-once.env

has_data() {
  [ -d "$DATA/member/wal" ]
}

# set_aside PATH…: moves them into a new folder replaced-TIME. They are not deleted, since they may be the only copy.
set_aside() (
  aside=''
  for path in "$@"; do
    if [ ! -e "$path" ]; then
      continue
    fi
    aside=${aside:-$(mktemp -d "$VAR_DATA_DIR/replaced-$(date -u +%Y%m%dT%H%M%SZ)-XXX")}
    mv "$path" "$aside/"
    echo "Moved $path to $aside"
  done
)

stop_member() {
  systemctl stop etcd
  rm -f "$NEXT_START_SETTINGS"
}

# start_member [SETTING…]: starts it, or restarts it if its configuration changed, and waits until it votes.
start_member() {
  printf '%s\n' "$@" >"$NEXT_START_SETTINGS"
  trap 'rm -f "$NEXT_START_SETTINGS"' EXIT
  # Keeps ensure_service from watching ca.crt, which no install can put back. put_file watches the other files.
  (
    export PROVISIONING_WATCH=/dev/null
    ensure_service etcd restart "$CONFIG" "$PKI/ca.crt" /etc/systemd/system/etcd.service.d/provisioning.conf
  )
  watch_unit etcd
  if ! retry "$RETRY_SECONDS" try_promoting || ! retry "$RETRY_SECONDS" etcdctl_at "$LOCAL_URL" endpoint health >/dev/null; then
    journalctl --unit etcd --lines 20 --no-pager --output cat >&2 || true
    fail "etcd on $PROVISIONING_HOSTNAME did not become healthy"
  fi
  rm -f "$NEXT_START_SETTINGS"
  entry=$(member_entry "$LOCAL_URL" "$PROVISIONING_HOSTNAME" "$PEER_URL")
  # Not watched, since a restore gives the member a new ID.
  echo "${entry%% *}" | put_file_unwatched - "$VAR_DATA_DIR/member-id"
}

# join INITIAL_CLUSTER
join() {
  start_member "ETCD_INITIAL_CLUSTER=$1"
}

# Fails if the others would have no quorum while this member restarts. A cluster of one or two always loses its quorum
# then, so it is not checked.
refuse_restart_without_quorum() {
  if ! is_healthy "$LOCAL_URL"; then
    return 0
  fi
  count_other_voters "$PROVISIONING_HOSTNAME"
  # shellcheck disable=SC2154
  if [ "$voters" -ge 2 ] && [ "$healthy" -lt "$(majority_of $((voters + 1)))" ]; then
    fail "Restarting etcd on $PROVISIONING_HOSTNAME would lose the quorum. Not healthy: $down"
  fi
}
