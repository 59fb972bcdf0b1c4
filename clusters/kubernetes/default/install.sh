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
. ./lib/drain.sh
. ./lib/lifecycle.sh
. ./lib/repair.sh
. ./lib/addons.sh
. ./lib/containers.sh
. ./lib/restored.sh
. ./lib/encryption.sh
. ./lib/api-server.sh
. ./lib/nodes.sh
. ./lib/upkeep.sh

# Prints bootstrap, join, upgrade or update. A token from admit.sh is looked at before the files on this server,
# because a server that was evicted while it was down still has the files of a node.
choose_task() {
  if [ -n "${JOIN_TOKEN:-}" ] && [ "${JOIN_MACHINE_ID:-}" != "$(cat /etc/machine-id)" ]; then
    echo join
  elif [ ! -e "$STATE/version" ]; then
    if [ "${PROVISIONING_BOOTSTRAP:-}" = 1 ]; then
      echo bootstrap
    else
      echo join
    fi
  elif [ "$(cat "$STATE/version")" != "$VAR_VERSION" ] || [ -e "$STATE/upgrading" ]; then
    echo upgrade
  else
    echo update
  fi
}

write_outputs() {
  output software_version "$VAR_VERSION"
  output endpoint "${VAR_EXTERNAL_ENDPOINT:-https://$ENDPOINT}"
  if ! is_control_plane; then
    return 0
  fi
  {
    echo 'kubeconfig<<END'
    cat "$KUBERNETES/admin.conf"
    echo END
  } >>"$PROVISIONING_OUTPUT"
}

# shellcheck disable=SC2046
require_volumes $(data_folders)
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
install_cni_plugins
close_private_ports
start_address_translation
start_balancer
check_kubelet_args
configure_kubelet

if [ "$task" = upgrade ]; then
  upgrade_node
  install_programs kubelet
  start_kubelet
  finish_upgrade
else
  install_programs kubeadm kubectl kubelet
  case $task in
    bootstrap) bootstrap ;;
    join) join_cluster ;;
    update) restore_kubeadm_files ;;
  esac
  start_kubelet
  record_installed_node
fi
if is_control_plane; then
  start_renewal
  update_api_server
fi
keep_kubeadm_files
protect_keys
watch_programs

finish_restore
wait_for_restored_pods
if [ "$task" = join ] && ! is_control_plane; then
  label_newcomer
fi
retry 120 kube_quick annotate node "$NODE" --overwrite "$JOINED=$(cat /etc/machine-id)"
if is_control_plane; then
  apply_addons
  label_all_nodes
fi
if [ "$VAR_NETWORK" = vxlan ]; then
  start_vxlan
fi
start_or_stop_volumes
uncordon "$UPGRADE_HOLD"
write_outputs
