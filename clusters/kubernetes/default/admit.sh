#!/bin/sh
# Gives a newcomer credentials that last half an hour. They go straight into files, where a trace does not show them.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/checks.sh
. ./lib/kubeadm.sh
. ./lib/etcd.sh

check_fixed_settings
newcomer=$(node_name "$PROVISIONING_MEMBER_HOSTNAME")
version=$(cluster_version)
output software_version "$version"

machine=$(lookup node "$newcomer" --ignore-not-found --output "jsonpath={.metadata.annotations.$JOINED}")
if [ -n "$machine" ]; then
  output machine_id "$machine"
else
  # What an interrupted join left would make the next one fail.
  [ "$PROVISIONING_MEMBER_ROLE" != control-plane ] || retry 120 remove_etcd_member "$newcomer" "$(member_address)"
  retry 60 ask delete node "$newcomer" --ignore-not-found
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
fi
