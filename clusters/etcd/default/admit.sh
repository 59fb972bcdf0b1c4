# Runs on a healthy member. Adds a new member as a learner, and outputs what that one needs to join.
# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh
. ./lib/membership.sh

newcomer=$PROVISIONING_MEMBER_HOSTNAME
address=$(address_of "$newcomer")
[ -n "$address" ] || fail "$newcomer has no $VAR_NETWORK address for the other members to reach"
if [ "$ADDRESS" = 127.0.0.1 ]; then
  fail "$PROVISIONING_HOSTNAME has no private address for $newcomer to reach"
fi
peer_url=$(url "$address" "$VAR_PEER_PORT")

count_other_voters "$newcomer"
if [ -n "$down" ]; then
  fail "etcd takes no new member while one is down. Start, replace or remove first: $down"
fi

# Removes an earlier entry for this server if it has run before and does not answer now. It may have lost its data, and
# Raft is not safe with a member that has forgotten its votes.
entry=$(member_entry "$LOCAL_URL" "$newcomer" "$peer_url")
case $entry in
  '' | *" - $peer_url "*) ;;
  *)
    if ! etcdctl_at "$(url "$address" "$VAR_CLIENT_PORT")" endpoint status >/dev/null 2>&1; then
      retry "$RETRY_SECONDS" try_removing "$LOCAL_URL" "${entry%% *}"
    fi
    ;;
esac

add_learner "$LOCAL_URL" "$newcomer" "$peer_url"
entry=$(member_entry "$LOCAL_URL" "$newcomer" "$peer_url")
list=$(initial_cluster "$LOCAL_URL" "$newcomer")
output member_id "${entry%% *}"
output initial_cluster "$list"
{
  echo 'ca_certificate<<END'
  cat "$PKI/ca.crt"
  echo END
  echo 'ca_key<<END'
  cat "$PKI/ca.key"
  echo END
} >>"$PROVISIONING_OUTPUT"
