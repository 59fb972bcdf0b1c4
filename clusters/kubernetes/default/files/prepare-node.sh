#!/bin/sh
# Runs before each start of kubelet, with /etc/kubernetes/node.env.
set -eu

# Loads br_netfilter, which Flannel needs. A failure is ignored, because a container cannot load modules.
if [ ! -d /proc/sys/net/bridge ]; then
  modprobe br_netfilter || true
fi
echo 1 >/proc/sys/net/ipv4/ip_forward

# Adds a route for the Services on a server with no default route. kube-proxy sees only packets that have a route.
if ! ip route get "${SERVICE_RANGE%/*}" >/dev/null 2>&1; then
  device=$(ip -o -4 address show to "$ADDRESS/32" | awk '{ print $2; exit }')
  ip route replace "$SERVICE_RANGE" dev "$device"
fi
