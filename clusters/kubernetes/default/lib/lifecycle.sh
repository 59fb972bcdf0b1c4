# Making, upgrading and clearing a node. Each bears being interrupted and run again.

bootstrap() {
  { cluster_config "$VAR_VERSION" && proxy_config; } >init.yaml
  # The later phases keep what they find, so they resume a bootstrap, or revive the data that an uninstall kept.
  skipped=show-join-command
  [ ! -e "$KUBERNETES/pki/ca.key" ] || skipped=$skipped,preflight
  kubeadm init --config init.yaml --skip-token-print --skip-phases "$skipped"
}

join_cluster() {
  # The leader has forgotten any earlier attempt.
  if [ -e /var/lib/kubelet/config.yaml ] || [ -e "$KUBERNETES/pki" ] || [ -e /var/lib/etcd/member ]; then
    clear_node
    set_data_aside
  fi
  discovery_config >discovery.conf
  join_config >join.yaml
  kubeadm join --config join.yaml
}

note_joined() {
  fixed_settings | put_file - "$STATE/fixed"
  echo "$VAR_VERSION" | put_file - "$STATE/version"
}

upgrade_node() {
  use_programs kubeadm kubectl
  upgrade_config >upgrade.yaml
  # Pods leave first: a node that cannot be drained then stays as it was. With one node, they have nowhere to go.
  lookup nodes --output name >nodes.txt
  if [ "$(wc -l <nodes.txt)" -gt 1 ]; then
    : >"$STATE/drained"
    drain "$NODE"
  fi
  echo "$VAR_VERSION" | put_file - "$STATE/upgrading"
  cluster=$(cluster_version)
  # `upgrade apply` notes the new version before it is done, so the node that began it also repeats it.
  if is_control_plane && { is_older "$cluster" "$VAR_VERSION" || [ -e "$STATE/leading" ]; }; then
    : >"$STATE/leading"
    cluster_config "$cluster" >init.yaml
    kubeadm init phase upload-config kubeadm --config init.yaml
    kubeadm upgrade apply --config upgrade.yaml --yes
  else
    kubeadm upgrade node --config upgrade.yaml
  fi
}

runs_wanted_version() {
  [ "$(ask get node "$NODE" --output 'jsonpath={.status.nodeInfo.kubeletVersion}' | sed 's/^v//; s/[-+].*//')" = "$VAR_VERSION" ] ||
    fail "The kubelet of $NODE does not report $VAR_VERSION"
}

# A new kubelet may hash the same manifests differently, and then replaces their pods some seconds after its start.
# Until then the old pods look healthy.
runs_own_static_pods() {
  ask get --raw "/api/v1/nodes/$NODE/proxy/pods" >wanted.json || return
  ask get pods --all-namespaces --field-selector "spec.nodeName=$NODE" --output \
    'jsonpath={range .items[*]}{.metadata.annotations.kubernetes\.io/config\.hash} {.status.conditions[?(@.type=="Ready")].status}{"\n"}{end}' \
    >running.txt || return
  hashes=$(grep -o '"kubernetes.io/config.hash":"[0-9a-f]*"' wanted.json | cut -d '"' -f 4)
  for hash in ${hashes:-none}; do
    grep -qx "$hash True" running.txt || fail "The control-plane pods of $NODE are not ready"
  done
}

finish_upgrade() {
  retry 300 runs_wanted_version
  ! is_control_plane || retry 300 runs_own_static_pods
  echo "$VAR_VERSION" | put_file - "$STATE/version"
  rm -f "$STATE/upgrading" "$STATE/leading"
}

return_to_service() {
  [ -e "$STATE/drained" ] || return 0
  retry 120 ask uncordon "$NODE"
  rm "$STATE/drained"
}

# Stops the pods and removes the node's identity. etcd's data and the cluster's keys stay.
clear_node() {
  remove_service kubernetes-vxlan
  rm -f "$STATE/version" "$STATE/fixed" "$STATE/upgrading" "$STATE/leading" "$STATE/drained"
  if [ -e "$KUBERNETES/pki/ca.key" ] && [ ! -e "$STATE/pki" ]; then mv "$KUBERNETES/pki" "$STATE/pki"; fi
  # Otherwise kubeadm would wait for an API that no longer knows this node.
  rm -f "$KUBERNETES/admin.conf"
  if [ -x /usr/local/bin/kubeadm ]; then
    kubeadm reset phase cleanup-node --cri-socket unix:///run/containerd/containerd.sock
  fi
  rm -rf "$KUBERNETES/pki"
  [ ! -e "$STATE/pki" ] || mv "$STATE/pki" "$KUBERNETES/pki"
  rm -f /etc/cni/net.d/10-kube-vxlan.conflist /etc/cni/net.d/10-flannel.conflist
  for link in kube-vxlan flannel.1 cni0; do
    [ ! -e "/sys/class/net/$link" ] || ip link delete "$link"
  done
}

# A newcomer must start empty, but what an earlier cluster left may be the only copy.
set_data_aside() {
  for path in "$KUBERNETES/pki" /var/lib/etcd/member; do
    [ -e "$path" ] || continue
    kept=/var/backups/kubernetes/$(date +%Y%m%dT%H%M%S)
    (umask 077 && mkdir -p "$kept")
    mv "$path" "$kept/"
    echo "Moved $path to $kept"
  done
}
