# What all the scripts need: paths, addresses, and questions to the cluster.
# shellcheck disable=SC2034
. ./shared/debian.sh
. ./shared/retry.sh
. ./shared/network.sh

DATA=$VAR_DATA_DIR/data
PKI=$VAR_DATA_DIR/pki
CONFIG=/etc/etcd/etcd.env
PATIENCE=120

# url ADDRESS PORT
url() {
  case $1 in
    *:*) echo "https://[$1]:$2" ;;
    *) echo "https://$1:$2" ;;
  esac
}

address_of() {
  awk -v name="$1" '$1 "" == name { print $2 }' members
}

ADDRESS=$(listen_address "$VAR_NETWORK")
PEER_URL=$(url "$ADDRESS" "$VAR_PEER_PORT")
HERE=$(url 127.0.0.1 "$VAR_CLIENT_PORT")

# The client URLs of the members on standard input.
client_urls() {
  while read -r _ address; do
    [ -z "$address" ] || url "$address" "$VAR_CLIENT_PORT"
  done
}

other_client_urls() {
  awk -v name="$PROVISIONING_HOSTNAME" '$1 "" != name' members | client_urls
}

# ask ENDPOINT ARGUMENT…
ask() {
  ETCDCTL_API=3 etcdctl --cacert "$PKI/ca.crt" --cert "$PKI/admin.crt" --key "$PKI/admin.key" --endpoints "$@"
}

# True for a voter that has a quorum behind it.
is_healthy() {
  ask "$1" endpoint health >/dev/null 2>&1
}

first_healthy() {
  for candidate; do
    if is_healthy "$candidate"; then
      echo "$candidate"
      return
    fi
  done
  return 1
}

# One line for each member that ENDPOINT knows: ID NAME PEER_URL CLIENT_URL voter|learner.
# One that has never started has - for its name and client URL.
roll_call() (
  listing=$(ask "$1" member list) || exit
  printf '%s\n' "$listing" |
    awk -F ', ' '{ print $1, ($3 == "" ? "-" : $3), $4, ($5 == "" ? "-" : $5), ($6 == "true" ? "learner" : "voter") }'
)

# entry_of ENDPOINT HOSTNAME PEER_URL: that member's line of the roll call, if it has one.
entry_of() (
  entries=$(roll_call "$1") || exit
  printf '%s\n' "$entries" | awk -v name="$2" -v url="$3" '$2 "" == name || ($2 == "-" && $3 == url) { print; exit }'
)

# Counts the voters other than HOSTNAME into $voters and $healthy, and names the rest in $down.
count_others() {
  voters=0 healthy=0 down=''
  entries=$(roll_call "$HERE")
  while read -r _ name _ client kind; do
    if [ "$kind" = learner ] || [ "$name" = "$1" ]; then continue; fi
    voters=$((voters + 1))
    if is_healthy "$client"; then healthy=$((healthy + 1)); else down="${down:+$down, }$name"; fi
  done <<END
$entries
END
}

majority_of() {
  echo $(($1 / 2 + 1))
}

# etcd 3.6 left the work on snapshot files to etcdutl, which 3.4 does not have.
snapshot_tool() {
  if command -v etcdutl >/dev/null; then etcdutl snapshot "$@"; else ETCDCTL_API=3 etcdctl snapshot "$@"; fi
}
