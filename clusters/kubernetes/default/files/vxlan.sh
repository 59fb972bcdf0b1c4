#!/bin/sh
# The pod network `vxlan`: follows the cluster's nodes, and routes each one's pod range through a tunnel to it.
# systemd starts it again whenever the watch ends. The routes stay meanwhile.
set -eu

LINK=kube-vxlan
# A route protocol number of its own tells these routes from all others.
PROTOCOL=107
underlay=$(ip -o -4 address show to "$ADDRESS/32" | awk '{ print $2; exit }')
mtu=$(($(cat "/sys/class/net/$underlay/mtu") - 50))

# Derived from a node's address, so that nodes have nothing to tell each other.
mac_of() {
  echo "$1" | awk -F . '{ printf "02:6b:%02x:%02x:%02x:%02x\n", $1, $2, $3, $4 }'
}

make_tunnel() {
  [ -e "/sys/class/net/$LINK" ] ||
    ip link add "$LINK" address "$(mac_of "$ADDRESS")" type vxlan id 1 local "$ADDRESS" dev "$underlay" dstport 8472 nolearning
  ip link set "$LINK" mtu "$mtu" up
  set -- POSTROUTING --source "$POD_RANGE" ! --destination "$POD_RANGE" --jump MASQUERADE
  iptables --wait --table nat --check "$@" 2>/dev/null || iptables --wait --table nat --append "$@"
}

# serve_pods RANGE
serve_pods() {
  ip address replace "${1%/*}/32" dev "$LINK"
  mkdir -p /etc/cni/net.d
  cat >/etc/cni/net.d/.kube-vxlan <<END
{
  "cniVersion": "1.0.0",
  "name": "kube-vxlan",
  "plugins": [
    {
      "type": "ptp",
      "mtu": $mtu,
      "ipam": {
        "type": "host-local",
        "dataDir": "/run/cni-ipam",
        "ranges": [[{ "subnet": "$1" }]],
        "routes": [{ "dst": "0.0.0.0/0" }]
      }
    },
    { "type": "portmap", "capabilities": { "portMappings": true } }
  ]
}
END
  mv /etc/cni/net.d/.kube-vxlan /etc/cni/net.d/10-kube-vxlan.conflist
}

# add_route RANGE NODE_ADDRESS
add_route() {
  mac=$(mac_of "$2")
  ip neighbour replace "${1%/*}" lladdr "$mac" dev "$LINK" nud permanent
  bridge fdb replace "$mac" dev "$LINK" dst "$2" self permanent
  ip route replace "$1" via "${1%/*}" dev "$LINK" onlink protocol "$PROTOCOL"
}

nodes() {
  /usr/local/bin/kubectl --kubeconfig /etc/kubernetes/kubelet.conf --cache-dir "$CACHE_DIRECTORY" get nodes "$@"
}

# For nodes that left while nothing was watching.
remove_stale_routes() {
  ranges=$(nodes --request-timeout 15s --output 'jsonpath={.items[*].spec.podCIDR}')
  ip route show dev "$LINK" protocol "$PROTOCOL" | while read -r range _; do
    case " $ranges " in
      *" $range "*) ;;
      *) ip route delete "$range" dev "$LINK" ;;
    esac
  done
}

make_tunnel
remove_stale_routes
fields='{.type},{.object.metadata.name},{.object.spec.podCIDR},{.object.status.addresses[?(@.type=="InternalIP")].address}'
nodes --watch --output-watch-events --output "jsonpath=$fields"'{"\n"}' | while IFS=, read -r event name range peer; do
  if [ -z "$range" ] || [ -z "$peer" ]; then
    continue
  elif [ "$event" = DELETED ]; then
    ip route flush exact "$range" dev "$LINK"
  elif [ "$name" != "$NODE" ]; then
    add_route "$range" "$peer"
  elif [ "$range" != "${served:-}" ]; then
    serve_pods "$range"
    served=$range
  fi
done
