# The end of a restore: fits the snapshot's objects to today's nodes and keys, and starts each node's pods anew.
# All control-plane nodes do this at once, and the workers afterwards. Each step can be repeated.

# An annotation that tells a worker that it has yet to do its part.
RESTORED=provisioning/restored
# kubeadm 1.33 needs this annotation for an upgrade, and a node that is not in the snapshot has none.
SOCKET_ANNOTATION=kubeadm.alpha.kubernetes.io/cri-socket
SOCKET=unix:///run/containerd/containerd.sock

# Deletes the nodes that are not members now, which frees their pod ranges. Kubernetes would clear away their pods and
# leases too, but only after minutes or an hour.
remove_lost_nodes() {
  kube_get nodes --output 'jsonpath={range .items[*]}{.metadata.name}{"\n"}{end}' >nodes.txt
  grep -vxF -f "$STATE/restored" nodes.txt >lost.txt || true
  while read -r name; do
    retry 120 kube_quick delete leases --namespace kube-system --selector "kubernetes.io/hostname=$name" --ignore-not-found
    retry 120 kube_quick delete lease "$name" --namespace kube-node-lease --ignore-not-found
    retry 120 kube_quick delete node "$name" --ignore-not-found --wait=false
    retry 120 kube_quick delete pods --all-namespaces --field-selector "spec.nodeName=$name" --force --wait=false --ignore-not-found
  done <lost.txt
}

# Marks each worker's Node, and makes it if the snapshot has none.
mark_workers() {
  awk 'NF { print tolower($1) }' files/control-plane.txt >control-plane.names
  grep -vxF -f control-plane.names "$STATE/restored" >workers.txt || true
  while read -r name; do
    cat >node.yaml <<END
apiVersion: v1
kind: Node
metadata:
  name: "$name"
  annotations: { $RESTORED: "true", $SOCKET_ANNOTATION: "$SOCKET" }
END
    retry 120 kube_quick apply --server-side --force-conflicts --field-manager provisioning-restore --filename node.yaml
  done <workers.txt
}

# set_addon_image KIND NAME: gives kube-proxy or CoreDNS the image of this version, unless the user has removed it.
set_addon_image() {
  known=$(kube_get "$1" "$2" --namespace kube-system --ignore-not-found --output name)
  if [ -n "$known" ]; then
    image=$(kubeadm config images list --config init.yaml | grep "/$2:")
    retry 120 kube_quick set image "$known" --namespace kube-system "$2=$image"
  fi
}

# Writes again what kubeadm tells a new node: the authority, the version and this node's role.
renew_kubeadm_objects() {
  cluster_config "$VAR_VERSION" >init.yaml
  retry 120 kubeadm init phase bootstrap-token --config init.yaml --skip-token-print
  retry 120 kubeadm init phase upload-config kubeadm --config init.yaml
  retry 120 kube_quick annotate node "$NODE" --overwrite "$SOCKET_ANNOTATION=$SOCKET"
  retry 120 kubeadm init phase mark-control-plane --config init.yaml
  if [ "$(cat "$STATE/restored-version")" != "$VAR_VERSION" ]; then
    set_addon_image daemonset kube-proxy
    set_addon_image deployment coredns
  fi
}

# True once the controller manager has put this cluster's authority into every namespace. Pods read it only as they start.
has_published_authority() {
  kube_quick get configmaps --all-namespaces --field-selector metadata.name=kube-root-ca.crt \
    --output 'jsonpath={range .items[*]}{.data}{"\n"}{end}' >authorities.txt || return
  signature=$(tail -n 3 "$KUBERNETES/pki/ca.crt" | head -n 1)
  if grep -qvF -- "$signature" authorities.txt; then
    fail "The controller manager has not yet given all namespaces this cluster's authority"
  fi
}

fit_objects() {
  retry 300 kube_quick get --raw /readyz
  remove_lost_nodes
  mark_workers
  renew_kubeadm_objects
  # The API servers write it again. They only ever add authorities to it, so the snapshot's would stay trusted.
  retry 120 kube_quick delete configmap extension-apiserver-authentication --namespace kube-system --ignore-not-found --wait=false
  retry 300 has_published_authority
}

# The node may have another pod range now, and its pods and kubelet remember objects that are gone.
restart_pods() {
  echo "Restarting the pods of $NODE"
  systemctl stop kubelet
  stop_containers workload_containers
  if [ "$VAR_NETWORK" = vxlan ]; then
    systemctl stop kubernetes-vxlan
  fi
  rm -f /etc/cni/net.d/10-kube-vxlan.conflist /run/flannel/subnet.env
  if has_built_in_pod_network; then
    delete_pod_links
  fi
  systemctl start kubelet
}

finish_restore() {
  if is_control_plane; then
    if [ -e "$STATE/restored" ]; then
      fit_objects
      restart_pods
      rm "$STATE/restored" "$STATE/restored-version"
    fi
    return 0
  fi
  mark=$(kube_get node "$NODE" --ignore-not-found --output "jsonpath={.metadata.annotations.$RESTORED}")
  if [ -n "$mark" ]; then
    restart_pods
    retry 120 kube_quick annotate node "$NODE" "$RESTORED-"
  fi
}
