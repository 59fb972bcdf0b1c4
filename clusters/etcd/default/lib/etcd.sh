# Paths, addresses and etcdctl queries that every script of this package uses.
# shellcheck disable=SC2034
. ./shared/system/all.sh
. ./shared/retry.sh
. ./shared/network.sh
. ./shared/volume.sh

DATA=$VAR_DATA_DIR/data
PKI=$VAR_DATA_DIR/pki
CONFIG=/etc/etcd/etcd.env
# How long a request to etcd is repeated before a script gives up.
RETRY_SECONDS=120

# url ADDRESS PORT
url() {
  case $1 in
    *:*) echo "https://[$1]:$2" ;;
    *) echo "https://$1:$2" ;;
  esac
}

# address_of HOSTNAME: prints that member's address. In awk, `$1 ""` compares as text, also if a hostname is a number.
address_of() {
  awk -v name="$1" '$1 "" == name { print $2 }' members
}

ADDRESS=$(listen_address "$VAR_NETWORK")
PEER_URL=$(url "$ADDRESS" "$VAR_PEER_PORT")
LOCAL_URL=$(url 127.0.0.1 "$VAR_CLIENT_PORT")

# Reads lines of HOSTNAME ADDRESS, and prints the client URL of each.
client_urls() {
  while read -r _ address; do
    if [ -n "$address" ]; then
      url "$address" "$VAR_CLIENT_PORT"
    fi
  done
}

other_client_urls() {
  awk -v name="$PROVISIONING_HOSTNAME" '$1 "" != name' members | client_urls
}

# etcdctl_at ENDPOINT ARGUMENT…: runs etcdctl against that member, with the administrator's certificate.
etcdctl_at() {
  ETCDCTL_API=3 etcdctl --cacert "$PKI/ca.crt" --cert "$PKI/admin.crt" --key "$PKI/admin.key" --endpoints "$@"
}

# is_healthy ENDPOINT: true if that member can vote and is in touch with a majority.
is_healthy() {
  etcdctl_at "$1" endpoint health >/dev/null 2>&1
}

# first_healthy ENDPOINT…: prints the first healthy one, or fails.
first_healthy() {
  for candidate in "$@"; do
    if is_healthy "$candidate"; then
      echo "$candidate"
      return
    fi
  done
  return 1
}

# list_members ENDPOINT: prints a line for each member: ID NAME PEER_URL CLIENT_URL voter|learner.
# One that has never started has - for its name and client URL.
list_members() (
  listing=$(etcdctl_at "$1" member list) || exit
  printf '%s\n' "$listing" |
    awk -F ', ' '{ print $1, ($3 == "" ? "-" : $3), $4, ($5 == "" ? "-" : $5), ($6 == "true" ? "learner" : "voter") }'
)

# member_entry ENDPOINT HOSTNAME PEER_URL: prints that member's line from list_members, if it has one. A member that
# has never started has no name yet, and is found by its peer URL.
member_entry() (
  entries=$(list_members "$1") || exit
  printf '%s\n' "$entries" | awk -v name="$2" -v url="$3" '$2 "" == name || ($2 == "-" && $3 == url) { print; exit }'
)

# count_other_voters HOSTNAME: looks at the voting members other than that one. Sets $voters to their number, $healthy
# to the number of healthy ones, and $down to the names of the others.
count_other_voters() {
  voters=0 healthy=0 down=''
  entries=$(list_members "$LOCAL_URL")
  while read -r _ name _ client kind; do
    if [ "$kind" = learner ] || [ "$name" = "$1" ]; then
      continue
    fi
    voters=$((voters + 1))
    if is_healthy "$client"; then
      healthy=$((healthy + 1))
    else
      down="${down:+$down, }$name"
    fi
  done <<END
$entries
END
}

majority_of() {
  echo $(($1 / 2 + 1))
}

# Runs a `snapshot` command on a file. etcd 3.6 has these commands only in etcdutl, and 3.4 only in etcdctl.
snapshot_tool() {
  if command -v etcdutl >/dev/null; then
    etcdutl snapshot "$@"
  else
    ETCDCTL_API=3 etcdctl snapshot "$@"
  fi
}
