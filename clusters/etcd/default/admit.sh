# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh
. ./lib/membership.sh

newcomer=$PROVISIONING_MEMBER_HOSTNAME
address=$(address_of "$newcomer")
[ -n "$address" ] || fail "$newcomer has no $VAR_NETWORK address for the other members to reach"
[ "$ADDRESS" != 127.0.0.1 ] || fail "$PROVISIONING_HOSTNAME has no private address for $newcomer to reach"
peer_url=$(url "$address" "$VAR_PEER_PORT")

count_others "$newcomer"
[ -z "$down" ] || fail "etcd takes no new member while one is down. Start, replace or remove first: $down"

# Raft trusts a member to remember its votes. One that has run and is now silent may have lost them, so it starts anew.
entry=$(entry_of "$HERE" "$newcomer" "$peer_url")
case $entry in
  '' | *" - $peer_url "*) ;;
  *)
    if ! ask "$(url "$address" "$VAR_CLIENT_PORT")" endpoint status >/dev/null 2>&1; then
      retry "$PATIENCE" try_removing "$HERE" "${entry%% *}"
    fi
    ;;
esac

add_learner "$HERE" "$newcomer" "$peer_url"
entry=$(entry_of "$HERE" "$newcomer" "$peer_url")
list=$(initial_cluster "$HERE" "$newcomer")
output member_id "${entry%% *}"
output initial_cluster "$list"
{
  echo 'ca_certificate<<END' && cat "$PKI/ca.crt" && echo END
  echo 'ca_key<<END' && cat "$PKI/ca.key" && echo END
} >>"$PROVISIONING_OUTPUT"
