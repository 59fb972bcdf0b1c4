# Runs on each member in turn. The first founds a new cluster on the backup, and the others join that as learners.
# The first always starts over, so running it all again finishes an interrupted restore.
# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh
. ./lib/membership.sh
. ./lib/member.sh

UNPACKED=$VAR_DATA_DIR/restoring

# The client URL of an earlier member with a working cluster in which this one has no vote.
restored_member() {
  for earlier in $(awk -v name="$PROVISIONING_HOSTNAME" '$1 "" == name { exit } 1' members | client_urls); do
    # Taking a slow member for a dead one would found a second cluster.
    retry 20 is_healthy "$earlier" 2>/dev/null || continue
    entry=$(retry "$PATIENCE" entry_of "$earlier" "$PROVISIONING_HOSTNAME" "$PEER_URL") || exit
    case $entry in
      *' voter') ;;
      *) echo "$earlier" && return ;;
    esac
  done
}

# A removed member stops, so the old cluster cannot go on taking writes beside the new one.
dissolve_old_cluster() {
  is_healthy "$HERE" || return 0
  entries=$(roll_call "$HERE")
  while read -r id name _ client_url _; do
    [ "$name" != "$PROVISIONING_HOSTNAME" ] || continue
    # The dead go first, which keeps the quorum that each removal needs.
    if is_healthy "$client_url"; then ids="${ids:-} $id"; else ids="$id ${ids:-}"; fi
  done <<END
$entries
END
  for id in ${ids:-}; do retry "$PATIENCE" try_removing "$HERE" "$id"; done
}

found_on_backup() {
  # This verifies the file's checksum, before anything is stopped.
  if ! snapshot_tool restore "$PROVISIONING_FILE" --data-dir "$UNPACKED" --name "$PROVISIONING_HOSTNAME" \
    --initial-cluster "$PROVISIONING_HOSTNAME=$PEER_URL" --initial-advertise-peer-urls "$PEER_URL" \
    --initial-cluster-token "$(openssl rand -hex 16)" >restore.log 2>&1; then
    rm -rf "$UNPACKED"
    fail "The file cannot be restored, and nothing was changed: $(grep -m 1 -E '^(Error|panic)' restore.log || tail -n 1 restore.log)"
  fi
  chown -R etcd:etcd "$UNPACKED"
  dissolve_old_cluster
  stop_member
  set_aside "$DATA"
  mv "$UNPACKED" "$DATA"
  start_member
  echo "Restored the backup on $PROVISIONING_HOSTNAME. The other members are out until this action has run on them too"
}

join_restored() {
  stop_member
  set_aside "$DATA"
  entry=$(entry_of "$1" "$PROVISIONING_HOSTNAME" "$PEER_URL")
  [ -z "$entry" ] || retry "$PATIENCE" try_removing "$1" "${entry%% *}"
  add_learner "$1" "$PROVISIONING_HOSTNAME" "$PEER_URL"
  list=$(initial_cluster "$1" "$PROVISIONING_HOSTNAME")
  join "$list"
  echo "Joined the cluster at $1"
}

[ -n "${PROVISIONING_FILE:-}" ] || fail 'Name the backup with --file'
rm -rf "$UNPACKED"
restored=$(restored_member)
if [ -n "$restored" ]; then join_restored "$restored"; else found_on_backup; fi
