# Making, upgrading and clearing a node. Each function can be interrupted and run again.

bootstrap() {
  cluster_config "$VAR_VERSION" >init.yaml
  proxy_config >>init.yaml
  # Skips kubeadm's preflight checks if keys exist already, since they would refuse that. The other phases keep the
  # files that they find, so they finish an interrupted bootstrap, or start the cluster on the data that an uninstall
  # kept.
  skipped=show-join-command
  if [ -e "$KUBERNETES/pki/ca.key" ]; then
    skipped=$skipped,preflight
  else
    : >"$STATE/new"
    make_encryption_key
  fi
  prepare_api_server
  kubeadm init --config init.yaml --skip-token-print --skip-phases "$skipped"
}

join_cluster() {
  # Clears what an earlier attempt or cluster left here. admit.sh has already removed this node from the cluster.
  if [ -e /var/lib/kubelet/config.yaml ] || [ -e "$KUBERNETES/pki" ] || [ -e /var/lib/etcd/member ]; then
    clear_node
    set_data_aside
  fi
  # printenv keeps the keys out of what --debug prints.
  if printenv JOIN_ENCRYPTION >/dev/null; then
    printenv JOIN_ENCRYPTION | base64 --decode | put_file_unwatched - "$ENCRYPTION" 600
  fi
  prepare_api_server
  discovery_config >discovery.conf
  join_config >join.yaml
  kubeadm join --config join.yaml
}

record_installed_node() {
  fixed_settings | put_file_unwatched - "$STATE/fixed"
  echo "$VAR_VERSION" | put_file_unwatched - "$STATE/version"
}

upgrade_node() {
  install_programs kubeadm kubectl
  prepare_api_server
  upgrade_config >upgrade.yaml
  # Drains first, so that a node which cannot be drained stays on its version.
  if has_other_nodes; then
    cordon "$UPGRADE_HOLD"
    if ! try_draining "$NODE"; then
      uncordon "$UPGRADE_HOLD"
      fail_to_drain "$NODE"
    fi
  fi
  echo "$VAR_VERSION" | put_file_unwatched - "$STATE/upgrading"
  cluster=$(cluster_version)
  # The first control-plane node upgrades the cluster as a whole. `upgrade apply` records the new version before it has
  # finished, so the file `leading` tells this node to repeat it after an interruption.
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
  [ "$(kube_quick get node "$NODE" --output 'jsonpath={.status.nodeInfo.kubeletVersion}' | sed 's/^v//; s/[-+].*//')" = "$VAR_VERSION" ] ||
    fail "The kubelet of $NODE does not report $VAR_VERSION"
}

# True once the control-plane pods that the new kubelet wants are Ready. It may hash the same manifests differently, and
# then replaces their pods some seconds after its start. Until then the old pods look healthy, so hashes are compared.
runs_own_static_pods() {
  kube_quick get --raw "/api/v1/nodes/$NODE/proxy/pods" >wanted.json || return
  kube_quick get pods --all-namespaces --field-selector "spec.nodeName=$NODE" --output \
    'jsonpath={range .items[*]}{.metadata.annotations.kubernetes\.io/config\.hash} {.status.conditions[?(@.type=="Ready")].status}{"\n"}{end}' \
    >running.txt || return
  hashes=$(grep -o '"kubernetes.io/config.hash":"[0-9a-f]*"' wanted.json | cut -d '"' -f 4)
  for hash in ${hashes:-none}; do
    grep -qx "$hash True" running.txt || fail "The control-plane pods of $NODE are not ready"
  done
}

finish_upgrade() {
  retry 300 runs_wanted_version
  if is_control_plane; then
    retry 300 runs_own_static_pods
  fi
  echo "$VAR_VERSION" | put_file_unwatched - "$STATE/version"
  rm -f "$STATE/upgrading" "$STATE/leading"
}

# Stops the pods and removes the node's identity. etcd's data and the cluster's keys stay.
clear_node() {
  remove_service kubernetes-vxlan
  remove_service kubernetes-volumes
  remove_service kubernetes-renewal.timer
  rm -f "$STATE/version" "$STATE/fixed" "$STATE/upgrading" "$STATE/leading" "$STATE/new" "$STATE"/drained* "$STATE"/restored*
  rm -rf "$STATE"/kubeadm-*
  # Moves the keys out of the way, because kubeadm's reset deletes their folder.
  if [ -e "$KUBERNETES/pki/ca.key" ] && [ ! -e "$STATE/pki" ]; then
    mv "$KUBERNETES/pki" "$STATE/pki"
  fi
  # With this file, kubeadm would wait for an API that no longer knows this node.
  rm -f "$KUBERNETES/admin.conf"
  if [ -x /usr/local/bin/kubeadm ]; then
    kubeadm reset phase cleanup-node --cri-socket unix:///run/containerd/containerd.sock
  fi
  rm -rf "$KUBERNETES/pki"
  if [ -e "$STATE/pki" ]; then
    mv "$STATE/pki" "$KUBERNETES/pki"
  fi
  rm -f /etc/cni/net.d/10-kube-vxlan.conflist /etc/cni/net.d/10-flannel.conflist
  delete_pod_links
}

delete_pod_links() {
  for link in kube-vxlan flannel.1 cni0; do
    if [ -e "/sys/class/net/$link" ]; then
      ip link delete "$link"
    fi
  done
}

# Moves an earlier cluster's keys and data to /var/backups. A node must join without them, but they may be the only
# copy.
set_data_aside() {
  for path in "$KUBERNETES/pki" /var/lib/etcd/member; do
    if [ ! -e "$path" ]; then
      continue
    fi
    kept=/var/backups/kubernetes/$(date +%Y%m%dT%H%M%S)
    (umask 077 && mkdir -p "$kept")
    mv "$path" "$kept/"
    echo "Moved $path to $kept"
  done
}
