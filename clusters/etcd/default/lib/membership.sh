# Changes to the list of members. etcd refuses one until its members have been connected for five seconds, and a
# change may take effect although its answer is lost. So each is written to be retried, and looks first.

# try_adding ENDPOINT HOSTNAME PEER_URL
try_adding() {
  entry=$(entry_of "$@") || return
  [ -n "$entry" ] || ask "$1" member add "$2" --learner --peer-urls "$3" >/dev/null
}

# try_removing ENDPOINT ID
try_removing() {
  entries=$(roll_call "$1") || return
  ! printf '%s\n' "$entries" | grep -q "^$2 " || ask "$1" member remove "$2"
}

try_promoting() {
  # shellcheck disable=SC2046
  voter=$(first_healthy "$HERE" $(other_client_urls)) || fail 'No member has a quorum behind it'
  entry=$(entry_of "$voter" "$PROVISIONING_HOSTNAME" "$PEER_URL") || return
  case $entry in
    '') fail "$PROVISIONING_HOSTNAME is no longer a member. Replace it with: provisioning server replace $PROVISIONING_HOSTNAME" ;;
    *' learner') ask "$voter" member promote "${entry%% *}" ;;
  esac
}

# add_learner ENDPOINT HOSTNAME PEER_URL
add_learner() (
  # etcd takes one learner at a time, so one whose install never started it would block every later newcomer.
  for stale in $(roll_call "$1" | awk -v url="$3" '$2 == "-" && $5 == "learner" && $3 != url { print $1 }'); do
    retry "$PATIENCE" try_removing "$1" "$stale"
  done
  retry "$PATIENCE" try_adding "$@" || fail "etcd did not take $2 as a learner"
)

# initial_cluster ENDPOINT HOSTNAME: the list with which that newcomer starts.
initial_cluster() (
  entries=$(roll_call "$1") || exit
  printf '%s\n' "$entries" | awk -v name="$2" '{ printf "%s%s=%s", (NR > 1 ? "," : ""), ($2 == "-" ? name : $2), $3 }'
)
