#!/bin/sh
# Runs before each start of kubelet, with /etc/kubernetes/node.env.
set -eu

# Flannel needs it. It may be built in, and a container cannot load it.
[ -d /proc/sys/net/bridge ] || modprobe br_netfilter || true
echo 1 >/proc/sys/net/ipv4/ip_forward

# kube-proxy sees a packet only after routing, so a server with no default route could not reach a Service.
if ! ip route get "${SERVICE_RANGE%/*}" >/dev/null 2>&1; then
  device=$(ip -o -4 address show to "$ADDRESS/32" | awk '{ print $2; exit }')
  ip route replace "$SERVICE_RANGE" dev "$device"
fi
