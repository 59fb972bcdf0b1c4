# Runs on each member in turn. The first starts a new cluster from the backup, and the others join that as learners.
# The first always starts over, so running it all again finishes an interrupted restore.
# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh
. ./lib/membership.sh
. ./lib/member.sh

UNPACKED=$VAR_DATA_DIR/restoring

# Prints the client URL of a member that has been restored already, or nothing. That is a healthy member, earlier in
# the list, in whose cluster this one has no vote.
restored_member() {
  for earlier in $(awk -v name="$PROVISIONING_HOSTNAME" '$1 "" == name { exit } { print }' members | client_urls); do
    # Waits for a slow member. If it were taken for dead, this one would start a second cluster.
    if ! retry 20 is_healthy "$earlier" 2>/dev/null; then
      continue
    fi
    entry=$(retry "$RETRY_SECONDS" member_entry "$earlier" "$PROVISIONING_HOSTNAME" "$PEER_URL") || exit
    case $entry in
      *' voter') ;;
      *)
        echo "$earlier"
        return
        ;;
    esac
  done
}

# Removes all other members from the old cluster, which stops them. Otherwise they would go on taking writes beside the
# new cluster.
remove_other_members() {
  if ! is_healthy "$LOCAL_URL"; then
    return 0
  fi
  entries=$(list_members "$LOCAL_URL")
  while read -r id name _ client_url _; do
    if [ "$name" = "$PROVISIONING_HOSTNAME" ]; then
      continue
    fi
    # Dead members are removed first. Each removal needs a quorum, which removing a live one first could lose.
    if is_healthy "$client_url"; then
      ids="${ids:-} $id"
    else
      ids="$id ${ids:-}"
    fi
  done <<END
$entries
END
  for id in ${ids:-}; do
    retry "$RETRY_SECONDS" try_removing "$LOCAL_URL" "$id"
  done
}

start_from_backup() {
  # This verifies the file's checksum, before anything is stopped.
  if ! snapshot_tool restore "$PROVISIONING_FILE" --data-dir "$UNPACKED" --name "$PROVISIONING_HOSTNAME" \
    --initial-cluster "$PROVISIONING_HOSTNAME=$PEER_URL" --initial-advertise-peer-urls "$PEER_URL" \
    --initial-cluster-token "$(openssl rand -hex 16)" >restore.log 2>&1; then
    rm -rf "$UNPACKED"
    fail "The file cannot be restored, and nothing was changed: $(grep -m 1 -E '^(Error|panic)' restore.log || tail -n 1 restore.log)"
  fi
  chown -R etcd:etcd "$UNPACKED"
  remove_other_members
  stop_member
  set_aside "$DATA"
  mv "$UNPACKED" "$DATA"
  start_member
  echo "Restored the backup on $PROVISIONING_HOSTNAME. The other members are out until this action has run on them too"
}

join_restored() {
  stop_member
  set_aside "$DATA"
  entry=$(member_entry "$1" "$PROVISIONING_HOSTNAME" "$PEER_URL")
  if [ -n "$entry" ]; then
    retry "$RETRY_SECONDS" try_removing "$1" "${entry%% *}"
  fi
  add_learner "$1" "$PROVISIONING_HOSTNAME" "$PEER_URL"
  list=$(initial_cluster "$1" "$PROVISIONING_HOSTNAME")
  join "$list"
  echo "Joined the cluster at $1"
}

[ -n "${PROVISIONING_FILE:-}" ] || fail 'Name the backup with --file'
require_volumes "$VAR_DATA_DIR"
rm -rf "$UNPACKED"
restored=$(restored_member)
if [ -n "$restored" ]; then
  join_restored "$restored"
else
  start_from_backup
fi
