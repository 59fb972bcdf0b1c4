# Making and unpacking etcd's snapshot. The programs come from etcd's own image, so they have its version, and need
# neither the API nor a running pod.
# shellcheck disable=SC2034,SC2153 # The scripts use these variables, and lib/common.sh sets ADDRESS.

SNAPSHOT=$PROVISIONING_BACKUP/etcd.db
UNPACKED=/var/lib/etcd/restoring

# in_etcd_image COMMAND…: it sees the backup, etcd's data and etcd's keys at their usual paths.
in_etcd_image() (
  image=$(sed -n 's/^ *image: //p' "$KUBERNETES/manifests/etcd.yaml")
  container=provisioning-backup
  # A run that was killed has left its container.
  ctr --namespace k8s.io tasks delete --force "$container" >/dev/null 2>&1 || true
  ctr --namespace k8s.io containers delete "$container" >/dev/null 2>&1 || true
  ctr --namespace k8s.io run --rm --net-host \
    --mount "type=bind,src=$PROVISIONING_BACKUP,dst=$PROVISIONING_BACKUP,options=rbind:rw" \
    --mount type=bind,src=/var/lib/etcd,dst=/var/lib/etcd,options=rbind:rw \
    --mount "type=bind,src=$KUBERNETES/pki/etcd,dst=$KUBERNETES/pki/etcd,options=rbind:ro" \
    "$image" "$container" "$@" </dev/null
)

# Prints NODE=PEER_URL for each of today's control-plane nodes.
etcd_peers() {
  awk 'NF { print $1, $2 }' files/control-plane.txt | while read -r name address; do
    echo "$(node_name "$name")=https://$(ipv4_of "$address"):2380"
  done
}

# unpack FOLDER: makes a data folder for this node's member, and checks the snapshot's checksum. The nodes cannot talk
# to each other meanwhile, so each derives the new cluster's token from what they all have.
# The revision jumps ahead, and all before it count as compacted, so that clients drop their caches and list again.
unpack() (
  rm -rf "$1"
  token=$(cat "$KUBERNETES/pki/etcd/ca.crt" "$SNAPSHOT" | cksum | tr ' ' -)
  if ! said=$(in_etcd_image etcdutl snapshot restore "$SNAPSHOT" --data-dir "$1" --name "$NODE" \
    --initial-cluster "$(etcd_peers | paste -sd , -)" --initial-advertise-peer-urls "https://$ADDRESS:2380" \
    --initial-cluster-token "$token" --bump-revision 1000000000 --mark-compacted 2>&1); then
    rm -rf "$1"
    printf '%s\n' "$said" >&2
    fail 'etcd cannot restore the snapshot'
  fi
)

# Prints the settings that the cluster's objects depend on.
object_settings() {
  printf '%s\n' "network $VAR_NETWORK" "pod_range $VAR_POD_RANGE" "service_range $VAR_SERVICE_RANGE" \
    "public_node_ports $VAR_PUBLIC_NODE_PORTS"
}

# Prints the file with the keys that encrypt Secrets in etcd, if the API server has one. The last flag counts.
encryption_file() {
  sed -n 's/^ *- --encryption-provider-config=//p' "$KUBERNETES/manifests/kube-apiserver.yaml" | tail -n 1
}
