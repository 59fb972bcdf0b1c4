#!/bin/sh
# shellcheck source-path=SCRIPTDIR/..
set -eu
. ./lib/common.sh

curl --fail --silent --show-error --noproxy '*' --max-time 10 http://127.0.0.1:10248/healthz >/dev/null
! is_control_plane || ask get --raw /readyz >/dev/null
[ "$VAR_NETWORK" != vxlan ] || [ -e /sys/class/net/kube-vxlan ] || fail 'The pod network has no tunnel'
ready=$(ask get node "$NODE" --server "https://$ENDPOINT" --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}')
# With no pod network, a node is not Ready until its owner has installed one.
[ "$ready" = True ] || [ "$VAR_NETWORK" = none ] || fail "The node $NODE is not Ready"
