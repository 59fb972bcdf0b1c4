#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
require_debian
. ./lib/checks.sh
. ./lib/software.sh
. ./lib/services.sh
. ./lib/network.sh
. ./lib/kubeadm.sh
. ./lib/lifecycle.sh
. ./lib/addons.sh

# A server that was evicted while it was down still looks like a node, so a leader's word counts first.
choose_task() {
  if [ -n "${JOIN_TOKEN:-}" ] && [ "${JOIN_MACHINE_ID:-}" != "$(cat /etc/machine-id)" ]; then
    echo join
  elif [ ! -e "$STATE/version" ]; then
    if [ "${PROVISIONING_BOOTSTRAP:-}" = 1 ]; then echo bootstrap; else echo join; fi
  elif [ "$(cat "$STATE/version")" != "$VAR_VERSION" ] || [ -e "$STATE/upgrading" ]; then
    echo upgrade
  else
    echo update
  fi
}

write_outputs() {
  output software_version "$VAR_VERSION"
  output endpoint "${VAR_EXTERNAL_ENDPOINT:-https://$ENDPOINT}"
  is_control_plane || return 0
  { echo 'kubeconfig<<END' && cat "$KUBERNETES/admin.conf" && echo END; } >>"$PROVISIONING_OUTPUT"
}

task=$(choose_task)
check_node
check_ranges
case $task in
  join) check_join ;;
  upgrade)
    check_fixed_settings
    check_upgrade
    ;;
  update) check_fixed_settings ;;
esac
check_checksums

umask 022
mkdir -p "$STATE"
install_debian_packages
fetch_software
close_private_ports
start_address_translation
start_balancer
configure_kubelet
write_patches

if [ "$task" = upgrade ]; then
  upgrade_node
  use_programs kubelet
  start_kubelet
  finish_upgrade
else
  use_programs kubeadm kubectl kubelet
  case $task in
    bootstrap) bootstrap ;;
    join) join_cluster ;;
  esac
  start_kubelet
  note_joined
fi

retry 120 ask annotate node "$NODE" --overwrite "$JOINED=$(cat /etc/machine-id)"
! is_control_plane || apply_addons
[ "$VAR_NETWORK" != vxlan ] || start_vxlan
return_to_service
write_outputs
