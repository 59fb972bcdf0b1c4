# Runs on a member that stays. Removes another from the cluster, unless that would lose the quorum.
# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh
. ./lib/membership.sh

leaving=$PROVISIONING_MEMBER_HOSTNAME
entry=$(member_entry "$LOCAL_URL" "$leaving" "$(url "${PROVISIONING_MEMBER_PRIVATE_IP:-}" "$VAR_PEER_PORT")")
if [ -z "$entry" ]; then
  echo "$leaving is not a member"
  exit 0
fi
read -r id _ _ client_url kind <<END
$entry
END

if [ "$kind" = voter ]; then
  count_other_voters "$leaving"
  if [ "$healthy" -lt "$(majority_of "$voters")" ]; then
    fail "Removing $leaving would lose the quorum: $healthy of the $voters members that stay would be healthy. Not healthy: $down"
  fi
  # Takes over the leadership first, so that clients need not wait for an election. This fails, harmlessly, if the
  # member that leaves is not the leader.
  own=$(member_entry "$LOCAL_URL" "$PROVISIONING_HOSTNAME" "$PEER_URL")
  etcdctl_at "$client_url" move-leader "${own%% *}" 2>/dev/null || true
fi
retry "$RETRY_SECONDS" try_removing "$LOCAL_URL" "$id" || fail "etcd did not remove $leaving"
