# Turns the snapshot into a data folder for this member.
# shellcheck source-path=SCRIPTDIR/..
. ./lib/etcd.sh

SNAPSHOT=$PROVISIONING_BACKUP/etcd.db

# Prints NAME=PEER_URL for each of today's members. A lone member may have no address in the list.
peers() {
  while read -r name address; do
    if [ "$name" = "$PROVISIONING_HOSTNAME" ]; then
      echo "$name=$PEER_URL"
    else
      echo "$name=$(url "$address" "$VAR_PEER_PORT")"
    fi
  done <members
}

# unpack FOLDER: also checks the snapshot's checksum. The members cannot talk to each other meanwhile, so each derives
# the new cluster's token from what they all have.
unpack() (
  rm -rf "$1"
  token=$(cat "$PKI/ca.crt" "$SNAPSHOT" | cksum | tr ' ' -)
  if ! said=$(snapshot_tool restore "$SNAPSHOT" --data-dir "$1" --name "$PROVISIONING_HOSTNAME" \
    --initial-cluster "$(peers | paste -sd , -)" --initial-advertise-peer-urls "$PEER_URL" \
    --initial-cluster-token "$token" 2>&1); then
    rm -rf "$1"
    printf '%s\n' "$said" >&2
    fail 'etcd cannot restore the snapshot'
  fi
)
