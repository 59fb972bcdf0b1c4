# The etcd of the control-plane nodes, through the etcdctl in this node's own etcd pod.

etcdctl() {
  pki=$KUBERNETES/pki/etcd
  kube exec --namespace kube-system "etcd-$NODE" -- etcdctl --endpoints https://127.0.0.1:2379 --command-timeout 15s \
    --cacert "$pki/ca.crt" --cert "$pki/healthcheck-client.crt" --key "$pki/healthcheck-client.key" "$@"
}

# remove_etcd_member NODE [ADDRESS]: removes the member with that name or address. One that never started has no name.
# Call it with retry: etcd refuses for some seconds after a member has connected. It also refuses to lose its quorum.
remove_etcd_member() {
  members=$(etcdctl member list) || return
  for id in $(echo "$members" | awk -F ', ' -v name="$1" -v peer="https://${2:-}:2380" '$3 == name || $4 == peer { print $1 }'); do
    etcdctl member remove "$id" || return
  done
}

# Prints the address of the node that is being admitted or evicted, also if it has left the settings.
member_address() {
  awk -v name="$PROVISIONING_MEMBER_HOSTNAME" -v fallback="${PROVISIONING_MEMBER_PRIVATE_IP:-}" \
    '$1 == name { found = $2 } END { print found ? found : fallback }' files/control-plane.txt
}
