#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
require_debian
. ./lib/software.sh
. ./lib/services.sh
. ./lib/network.sh
. ./lib/lifecycle.sh

remove_firewall_rules() {
  if ! command -v iptables-save >/dev/null; then
    return 0
  fi
  iptables-save >rules.txt
  grep -v -e KUBE- -e FLANNEL- -e CNI- -e "-s $VAR_POD_RANGE ! -d $VAR_POD_RANGE" rules.txt | iptables-restore
}

# Without this folder, the install was refused before it changed anything, and any Kubernetes here is someone else's.
if [ -d "$STATE" ]; then
  if [ "$VAR_DELETE_DATA" = true ]; then
    # shellcheck disable=SC2046
    require_volumes $(data_folders)
  fi
  remove_service kubelet
  clear_node
  remove_service kubernetes-balancer
  remove_address_translation
  remove_private_rules
  remove_firewall_rules
  ip route flush exact "$VAR_SERVICE_RANGE"
  rm -f "$UNITS/kubelet.service" "$UNITS/kubernetes-balancer.service" "$UNITS/kubernetes-vxlan.service" \
    "$UNITS/kubernetes-volumes.service" "$UNITS"/kubernetes-renewal.* "$KUBERNETES"/renewal.* \
    /usr/local/bin/kubeadm /usr/local/bin/kubelet /usr/local/bin/kubectl /etc/sysctl.d/90-kubernetes.conf \
    "$KUBERNETES/balancer.cfg" "$KUBERNETES/node.env"
  rm -rf "$SCRIPTS" "$DOWNLOADS" "$KUBERNETES/kubelet.d" /var/cache/kubernetes-vxlan /var/cache/kubernetes-volumes
  systemctl daemon-reload
  if [ "$VAR_DELETE_DATA" = true ]; then
    rm -rf "$KUBERNETES" /var/backups/kubernetes "${VOLUMES:?}"/pvc-*
    if is_control_plane; then
      rm -rf /var/lib/etcd/member /var/lib/etcd/restoring /var/lib/etcd/replaced-*
    fi
  fi
  rm -rf "${STATE%/*}"
fi
