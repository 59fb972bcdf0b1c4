# What can be refused before anything on the node changes.

check_node() {
  printf '%s\n' "$NODE" | grep -Eqx '[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?' ||
    fail "$PROVISIONING_HOSTNAME cannot name a node: use up to 63 letters, digits, dots and hyphens"
  [ -n "$ADDRESS" ] ||
    fail "$PROVISIONING_HOSTNAME has no $VAR_NODE_ADDRESS IPv4 address. Give it one, or change the variable node_address"
  [ -n "$(interface_of "$(arrival_address)")" ] || fail "No interface of $PROVISIONING_HOSTNAME has the address $ADDRESS"
  [ -d "$STATE" ] || [ ! -e "$KUBERNETES/kubelet.conf" ] ||
    fail "$PROVISIONING_HOSTNAME is a node of a cluster that this package did not make. Run kubeadm reset there first"
}

# overlaps RANGE RANGE
overlaps() {
  echo "$1 $2" | awk -F '[./ ]' '{
    size = 2 ^ (32 - ($5 < $10 ? $5 : $10))
    exit int(((($1 * 256 + $2) * 256 + $3) * 256 + $4) / size) != int(((($6 * 256 + $7) * 256 + $8) * 256 + $9) / size)
  }'
}

check_ranges() {
  ! overlaps "$VAR_POD_RANGE" "$VAR_SERVICE_RANGE" || fail "pod_range $VAR_POD_RANGE overlaps service_range $VAR_SERVICE_RANGE"
  ! overlaps "$VAR_POD_RANGE" "$ADDRESS/32" || fail "pod_range $VAR_POD_RANGE holds the node's address $ADDRESS"
  ! overlaps "$VAR_SERVICE_RANGE" "$ADDRESS/32" || fail "service_range $VAR_SERVICE_RANGE holds the node's address $ADDRESS"
}

fixed_settings() {
  printf '%s\n' "cluster $PROVISIONING_NAME" "role $PROVISIONING_ROLE" "address $ADDRESS" "network $VAR_NETWORK" \
    "pod_range $VAR_POD_RANGE" "service_range $VAR_SERVICE_RANGE" "public_node_ports $VAR_PUBLIC_NODE_PORTS"
}

check_fixed_settings() {
  [ -e "$STATE/fixed" ] || return 0
  changes=$(fixed_settings | awk 'NR == FNR { old[$1] = $2; next }
    old[$1] != $2 { print "The " $1 " of an installed node cannot change from " old[$1] " to " $2 }' "$STATE/fixed" -)
  [ -z "$changes" ] || fail "$changes"
}

is_older() {
  dpkg --compare-versions "$1" lt "$2"
}

minor() {
  echo "$1" | cut -d . -f 2
}

# check_version_step FROM
check_version_step() {
  ! is_older "$VAR_VERSION" "$1" ||
    fail "Kubernetes cannot be downgraded from $1 to $VAR_VERSION. Set version to $1 or later"
  next=$(($(minor "$1") + 1))
  [ "$(minor "$VAR_VERSION")" -le "$next" ] ||
    fail "Kubernetes cannot skip a minor version from $1 to $VAR_VERSION. Upgrade to 1.$next first"
}

check_upgrade() {
  check_version_step "$(cat "$STATE/version")"
  # An upgrade that stopped halfway may have got as far as this.
  [ ! -e "$STATE/upgrading" ] || check_version_step "$(cat "$STATE/upgrading")"
  [ "$(cat "$STATE/version")" != "$VAR_VERSION" ] || return 0

  cluster=$(cluster_version)
  if ! is_control_plane; then
    ! is_older "$cluster" "$VAR_VERSION" || fail "The control plane runs $cluster. Upgrade it to $VAR_VERSION before $NODE"
  elif is_older "$cluster" "$VAR_VERSION"; then
    lookup nodes --output 'jsonpath={range .items[*]}{.metadata.name} {.status.nodeInfo.kubeletVersion}{"\n"}{end}' >nodes.txt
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
  [ -z "${JOIN_MACHINE_ID:-}" ] ||
    fail "The cluster already has a node $NODE. Evict it with provisioning cluster evict, then apply again"
  [ "$JOIN_SOFTWARE_VERSION" = "$VAR_VERSION" ] ||
    fail "$NODE cannot join with $VAR_VERSION, as the cluster runs $JOIN_SOFTWARE_VERSION. Add nodes and change the version in separate runs"
}
