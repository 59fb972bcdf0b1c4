#!/bin/sh
# Gives Flannel the changes that an install holds back because they restart its pods.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/addons.sh

if [ "$VAR_NETWORK" != flannel ]; then
  fail "The pod network of $PROVISIONING_NAME is $VAR_NETWORK, not flannel"
fi
if ! is_control_plane; then
  fail "Only a control-plane node can change Flannel, and $NODE is a worker"
fi
apply_file files/flannel.yaml
