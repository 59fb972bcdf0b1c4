#!/bin/sh
# Runs on a control-plane node, and outputs credentials with which a new node can join for half an hour. They are kept
# in files and never in variables, so that --debug does not print them.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/checks.sh
. ./lib/kubeadm.sh
. ./lib/etcd.sh
. ./lib/encryption.sh
. ./lib/nodes.sh

check_fixed_settings
newcomer=$(node_name "$PROVISIONING_MEMBER_HOSTNAME")
version=$(cluster_version)
output software_version "$version"

machine=$(kube_get node "$newcomer" --ignore-not-found --output "jsonpath={.metadata.annotations.$JOINED}")
if [ -n "$machine" ]; then
  output machine_id "$machine"
else
  # Removes the etcd member and the node that an interrupted join may have left. They would make this join fail.
  if [ "$PROVISIONING_MEMBER_ROLE" = control-plane ]; then
    retry 120 remove_etcd_member "$newcomer" "$(member_address)"
  fi
  retry 60 kube_quick delete node "$newcomer" --ignore-not-found
fi

cluster_config "$version" >init.yaml
kubeadm token create --config init.yaml >token.txt
sed 's/^/token=/' token.txt >>"$PROVISIONING_OUTPUT"
output authority "$(base64 --wrap 0 "$KUBERNETES/pki/ca.crt")"

if [ "$PROVISIONING_MEMBER_ROLE" = control-plane ]; then
  kubeadm certs certificate-key >certificate.key
  sed 's/.*/certificateKey: "&"/' certificate.key >>init.yaml
  retry 60 kubeadm init phase upload-certs --config init.yaml --upload-certs --skip-certificate-key-print
  sed 's/^/certificate_key=/' certificate.key >>"$PROVISIONING_OUTPUT"
  if [ -e "$ENCRYPTION" ]; then
    { printf encryption= && base64 --wrap 0 "$ENCRYPTION" && echo; } >>"$PROVISIONING_OUTPUT"
  fi
elif [ -n "$(wanted_for "$newcomer" label)$(wanted_for "$newcomer" taint)" ]; then
  let_newcomer_label "$newcomer"
fi
