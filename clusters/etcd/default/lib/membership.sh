# Changes to the list of members. Each try_ function does nothing if its change has been made, so it can be retried.
# That is needed because etcd refuses a change until its members have been connected for five seconds, and because a
# change may take effect although its answer is lost.

# try_adding ENDPOINT HOSTNAME PEER_URL
try_adding() {
  entry=$(member_entry "$@") || return
  if [ -z "$entry" ]; then
    etcdctl_at "$1" member add "$2" --learner --peer-urls "$3" >/dev/null
  fi
}

# try_removing ENDPOINT ID
try_removing() {
  entries=$(list_members "$1") || return
  if printf '%s\n' "$entries" | grep -q "^$2 "; then
    etcdctl_at "$1" member remove "$2"
  fi
}

# Gives this member a vote, if it is still a learner.
try_promoting() {
  # shellcheck disable=SC2046
  voter=$(first_healthy "$LOCAL_URL" $(other_client_urls)) || fail 'No member has a quorum behind it'
  entry=$(member_entry "$voter" "$PROVISIONING_HOSTNAME" "$PEER_URL") || return
  case $entry in
    '') fail "$PROVISIONING_HOSTNAME is no longer a member. Replace it with: provisioning server replace $PROVISIONING_HOSTNAME" ;;
    *' learner') etcdctl_at "$voter" member promote "${entry%% *}" ;;
  esac
}

# add_learner ENDPOINT HOSTNAME PEER_URL
add_learner() (
  # Removes other learners that never started. etcd allows one learner at a time, so they would block this one.
  for stale in $(list_members "$1" | awk -v url="$3" '$2 == "-" && $5 == "learner" && $3 != url { print $1 }'); do
    retry "$RETRY_SECONDS" try_removing "$1" "$stale"
  done
  retry "$RETRY_SECONDS" try_adding "$@" || fail "etcd did not take $2 as a learner"
)

# initial_cluster ENDPOINT HOSTNAME: prints ETCD_INITIAL_CLUSTER for that new member.
initial_cluster() (
  entries=$(list_members "$1") || exit
  printf '%s\n' "$entries" | awk -v name="$2" '{ printf "%s%s=%s", (NR > 1 ? "," : ""), ($2 == "-" ? name : $2), $3 }'
)
