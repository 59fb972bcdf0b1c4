# Who can reach the node, and how it is reached at a public address that the provider translates.

# etcd's two ports, the API and kubelet.
NODE_SERVICE_PORTS='2379, 2380, 6443, 10250'
NODE_PORT_RANGE=30000-32767
VXLAN_PORT=8472

# Prints the address at which packets for this node arrive. It is ADDRESS, unless that is translated.
arrival_address() {
  if [ "$VAR_NODE_ADDRESS" = public ] && has_translated_public_address; then
    resolve_address "$(bind_address "$PROVISIONING_PUBLIC_IP")"
  else
    echo "$ADDRESS"
  fi
}

has_built_in_pod_network() {
  [ "$VAR_NETWORK" != none ]
}

has_private_node_ports() {
  [ "$VAR_NODE_ADDRESS" = private ] && [ "$VAR_PUBLIC_NODE_PORTS" = false ]
}

close_private_ports() {
  nodes=$(resolve_addresses <files/node-addresses.txt)
  {
    vxlan_chain "$nodes"
    input_chain
    prerouting_chain
  } >chains.nft
  load_private_rules chains.nft "$VAR_TRUSTED $VAR_POD_RANGE $nodes"
}

# vxlan_chain NODE_ADDRESSES: the kernel takes VXLAN packets at every address, and they carry no proof of their sender.
# So only nodes may send them, and the variable `trusted` does not count here.
vxlan_chain() {
  echo '  chain from_nodes {'
  echo "    ip daddr != $(arrival_address) drop"
  accept_rules "$1"
  if [ "$VAR_NODE_ADDRESS" = private ]; then
    echo '    meta nfproto ipv4 goto inside'
  fi
  echo '    drop'
  echo '  }'
}

# For the programs that listen on the node itself.
input_chain() {
  echo '  chain input {'
  echo '    type filter hook input priority filter - 1;'
  if has_built_in_pod_network; then
    echo "    udp dport $VXLAN_PORT jump from_nodes"
  fi
  if [ "$VAR_NODE_ADDRESS" = private ]; then
    if is_control_plane; then
      echo "    ip daddr $ADDRESS tcp dport { $NODE_SERVICE_PORTS } jump trusted_or_inside"
    else
      echo "    ip daddr $ADDRESS tcp dport 10250 jump trusted_or_inside"
    fi
  fi
  if has_private_node_ports; then
    # kube-proxy answers a Service's health checks here. A program that listens on all addresses, as sshd may, stays
    # open.
    echo "    ip daddr $ADDRESS tcp dport $NODE_PORT_RANGE ct state new socket wildcard 0 jump trusted_or_inside"
  fi
  echo '  }'
}

# For what the node passes on to pods. This chain runs just after kube-proxy has redirected a packet, so it asks
# connection tracking where the packet was first addressed to.
prerouting_chain() {
  echo '  chain prerouting {'
  echo '    type filter hook prerouting priority dstnat + 1;'
  echo '    ct direction reply accept'
  if has_private_node_ports; then
    echo "    ct status dnat ct original ip daddr $ADDRESS meta l4proto { tcp, udp, sctp }" \
      "ct original proto-dst $NODE_PORT_RANGE jump trusted_or_inside"
  fi
  if has_built_in_pod_network; then
    # A node is a router, so a neighbour on its public side could address a pod or a Service directly.
    echo "    ct original ip daddr { $VAR_POD_RANGE, $VAR_SERVICE_RANGE } jump trusted_or_inside"
  fi
  echo '  }'
}

# kubelet accepts only a node address that is on an interface, and kubeadm has etcd bind the address that it
# advertises. So where the node address is translated, a service adds it to the interface and translates it back.
start_address_translation() {
  arrival=$(arrival_address)
  if [ "$arrival" = "$ADDRESS" ]; then
    return 0
  fi
  printf '%s\n' "ADDRESS=$ADDRESS" "ARRIVAL_ADDRESS=$arrival" "INTERFACE=$(interface_of "$arrival")" \
    "PORTS=\"$NODE_SERVICE_PORTS\"" | put_file - "$KUBERNETES/public-address.env"
  put_and_restart files/public-address.sh "$SCRIPTS/public-address.sh" 644 kubernetes-public-address
  put_and_restart files/kubernetes-public-address.service "$UNITS/kubernetes-public-address.service" 644 \
    kubernetes-public-address
  ensure_service kubernetes-public-address restart "$KUBERNETES/public-address.env"
}

remove_address_translation() {
  remove_service kubernetes-public-address
  rm -f "$UNITS/kubernetes-public-address.service" "$KUBERNETES/public-address.env"
}
