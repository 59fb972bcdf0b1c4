#!/bin/sh
# shellcheck source-path=SCRIPTDIR/..
set -eu
. ./lib/common.sh

curl --fail --silent --show-error --noproxy '*' --max-time 10 http://127.0.0.1:10248/healthz >/dev/null
if is_control_plane; then
  kube_quick get --raw /readyz >/dev/null
fi
if [ "$VAR_NETWORK" = vxlan ] && [ ! -e /sys/class/net/kube-vxlan ]; then
  fail 'The pod network has no tunnel'
fi
ready=$(kube_quick get node "$NODE" --server "https://$ENDPOINT" --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}')
# With no pod network, a node is not Ready until the user has installed one.
if [ "$ready" != True ] && [ "$VAR_NETWORK" != none ]; then
  fail "The node $NODE is not Ready"
fi
