# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh
. ./lib/membership.sh

leaver=$PROVISIONING_MEMBER_HOSTNAME
entry=$(entry_of "$HERE" "$leaver" "$(url "${PROVISIONING_MEMBER_PRIVATE_IP:-}" "$VAR_PEER_PORT")")
if [ -z "$entry" ]; then
  echo "$leaver is not a member"
  exit 0
fi
read -r id _ _ client_url kind <<END
$entry
END

if [ "$kind" = voter ]; then
  count_others "$leaver"
  if [ "$healthy" -lt "$(majority_of "$voters")" ]; then
    fail "Removing $leaver would lose the quorum: $healthy of the $voters members that stay would be healthy. Not healthy: $down"
  fi
  # Handing over spares the clients an election. Only a leader can, so this fails on any other member.
  own=$(entry_of "$HERE" "$PROVISIONING_HOSTNAME" "$PEER_URL")
  ask "$client_url" move-leader "${own%% *}" 2>/dev/null || true
fi
retry "$PATIENCE" try_removing "$HERE" "$id" || fail "etcd did not remove $leaver"
