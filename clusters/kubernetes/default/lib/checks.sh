# Checks that run before anything on the node changes.

check_node() {
  printf '%s\n' "$NODE" | grep -Eqx '[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?' ||
    fail "$PROVISIONING_HOSTNAME cannot name a node: use up to 63 letters, digits, dots and hyphens"
  [ -n "$ADDRESS" ] ||
    fail "$PROVISIONING_HOSTNAME has no $VAR_NODE_ADDRESS IPv4 address. Give it one, or change the variable node_address"
  [ -n "$(interface_of "$(arrival_address)")" ] || fail "No interface of $PROVISIONING_HOSTNAME has the address $ADDRESS"
  if [ ! -d "$STATE" ] && [ -e "$KUBERNETES/kubelet.conf" ]; then
    fail "$PROVISIONING_HOSTNAME is a node of a cluster that this package did not make. Run kubeadm reset there first"
  fi
}

# overlaps RANGE RANGE: true if two IPv4 ranges share an address, which means that the larger holds the smaller.
overlaps() {
  echo "$1 $2" | awk -F '[./ ]' '{
    first = (($1 * 256 + $2) * 256 + $3) * 256 + $4
    second = (($6 * 256 + $7) * 256 + $8) * 256 + $9
    shorter_prefix = $5 < $10 ? $5 : $10
    size = 2 ^ (32 - shorter_prefix)
    if (int(first / size) != int(second / size)) exit 1
  }'
}

check_ranges() {
  if overlaps "$VAR_POD_RANGE" "$VAR_SERVICE_RANGE"; then
    fail "pod_range $VAR_POD_RANGE overlaps service_range $VAR_SERVICE_RANGE"
  fi
  if overlaps "$VAR_POD_RANGE" "$ADDRESS/32"; then
    fail "pod_range $VAR_POD_RANGE holds the node's address $ADDRESS"
  fi
  if overlaps "$VAR_SERVICE_RANGE" "$ADDRESS/32"; then
    fail "service_range $VAR_SERVICE_RANGE holds the node's address $ADDRESS"
  fi
}

# Prints the settings that cannot change on an installed node.
fixed_settings() {
  printf '%s\n' "cluster $PROVISIONING_NAME" "role $PROVISIONING_ROLE" "address $ADDRESS" "network $VAR_NETWORK" \
    "pod_range $VAR_POD_RANGE" "service_range $VAR_SERVICE_RANGE" "public_node_ports $VAR_PUBLIC_NODE_PORTS" \
    "cloud_controller $VAR_CLOUD_CONTROLLER"
}

check_fixed_settings() {
  if [ ! -e "$STATE/fixed" ]; then
    return 0
  fi
  changes=$(fixed_settings | awk 'BEGIN { old["cloud_controller"] = "false" } NR == FNR { old[$1] = $2; next }
    old[$1] != $2 { print "The " $1 " of an installed node cannot change from " old[$1] " to " $2 }' "$STATE/fixed" -)
  if [ -n "$changes" ]; then
    fail "$changes"
  fi
}

is_older() {
  dpkg --compare-versions "$1" lt "$2"
}

minor() {
  echo "$1" | cut -d . -f 2
}

# check_version_step FROM: fails if going from that version to the wanted one is a downgrade or skips a minor version.
check_version_step() {
  if is_older "$VAR_VERSION" "$1"; then
    fail "Kubernetes cannot be downgraded from $1 to $VAR_VERSION. Set version to $1 or later"
  fi
  next=$(($(minor "$1") + 1))
  [ "$(minor "$VAR_VERSION")" -le "$next" ] ||
    fail "Kubernetes cannot skip a minor version from $1 to $VAR_VERSION. Upgrade to 1.$next first"
}

check_upgrade() {
  check_version_step "$(cat "$STATE/version")"
  # After an interrupted upgrade, parts of the node may already run the version that it was heading for.
  if [ -e "$STATE/upgrading" ]; then
    check_version_step "$(cat "$STATE/upgrading")"
  fi
  if [ "$(cat "$STATE/version")" = "$VAR_VERSION" ]; then
    return 0
  fi

  cluster=$(cluster_version)
  if ! is_control_plane; then
    if is_older "$cluster" "$VAR_VERSION"; then
      fail "The control plane runs $cluster. Upgrade it to $VAR_VERSION before $NODE"
    fi
  elif is_older "$cluster" "$VAR_VERSION"; then
    kube_get nodes --output 'jsonpath={range .items[*]}{.metadata.name} {.status.nodeInfo.kubeletVersion}{"\n"}{end}' >nodes.txt
    while read -r name running; do
      [ $(($(minor "$VAR_VERSION") - $(minor "$running"))) -le 1 ] ||
        fail "$name still runs $running and would have to skip a minor version. Bring it to $cluster first"
    done <nodes.txt
  else
    check_version_step "$cluster"
  fi
}

check_join() {
  [ -n "${JOIN_TOKEN:-}" ] ||
    fail "$NODE is no longer set up as a node. Evict it with provisioning cluster evict, then apply again"
  if [ -n "${JOIN_MACHINE_ID:-}" ]; then
    fail "The cluster already has a node $NODE. Evict it with provisioning cluster evict, then apply again"
  fi
  [ "$JOIN_SOFTWARE_VERSION" = "$VAR_VERSION" ] ||
    fail "$NODE cannot join with $VAR_VERSION, as the cluster runs $JOIN_SOFTWARE_VERSION. Add nodes and change the version in separate runs"
}
