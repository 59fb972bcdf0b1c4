# Paths, addresses and kubectl helpers that every script of this package uses.
# shellcheck disable=SC2034 # The scripts use these variables.
. ./shared/system/all.sh
. ./shared/retry.sh
. ./shared/network.sh
. ./shared/volume.sh

PATH=/usr/local/bin:$PATH
KUBERNETES=/etc/kubernetes
# This package's files about the node:
#   fixed            the settings that cannot change
#   version          the installed version
#   new              exists from the making of a new cluster until it has its default storage class
#   upgrading        the version of an unfinished upgrade
#   leading          exists while this node upgrades the cluster as a whole
#   drained          exists while an upgrade keeps this node cordoned
#   drained-by-hook  exists while drain.sh does
#   restored         the names of all nodes, from a restore until this node has finished it
#   restored-version the version of that restore's snapshot
#   kubeadm-VERSION  copies of the files that kubeadm wrote
STATE=/var/lib/provisioning-kubernetes/v1
# The folders of the storage class node-local.
VOLUMES=/var/lib/kubernetes-volumes
# The cluster's API address. Every node runs a balancer there, so it works whichever control-plane node is lost.
ENDPOINT=127.0.0.1:7443
# An annotation that a node gets once its join is complete. It holds the server's machine ID.
JOINED=provisioning/joined

node_name() {
  printf '%s\n' "$1" | tr '[:upper:]' '[:lower:]'
}

# ipv4_of ADDRESS_OR_NAME
ipv4_of() {
  case $1 in
    *[!0-9.]*) getent ahostsv4 "$1" | awk 'NR == 1 { print $1 }' ;;
    *) echo "$1" ;;
  esac
}

node_address() {
  if [ "$VAR_NODE_ADDRESS" = private ]; then
    ipv4_of "$PROVISIONING_PRIVATE_IP"
  else
    ipv4_of "$PROVISIONING_PUBLIC_IP"
  fi
}

NODE=$(node_name "$PROVISIONING_HOSTNAME")
ADDRESS=$(node_address)

is_control_plane() {
  [ "$PROVISIONING_ROLE" = control-plane ]
}

# Prints the folders in which this node keeps data. kubelet runs etcd, so it needs that one's folder too.
data_folders() {
  echo "$KUBERNETES" /var/lib/kubelet /var/lib/containerd
  if is_control_plane; then
    echo /var/lib/etcd
  fi
}

# Runs kubectl as the administrator on a control-plane node, and as kubelet on a worker. A control-plane node uses its
# own API server, because the balancer might pick one that is being changed or removed.
kube() {
  if is_control_plane; then
    set -- --kubeconfig "$KUBERNETES/admin.conf" --server "https://$ADDRESS:6443" "$@"
  else
    set -- --kubeconfig "$KUBERNETES/kubelet.conf" "$@"
  fi
  kubectl --cache-dir "$STATE/cache" "$@"
}

# Like kube, but gives up after 15 seconds.
kube_quick() {
  kube --request-timeout 15s "$@"
}

# kube_get ARGUMENT…: runs `kubectl get` until the API answers. The result goes through a file, because retry would
# mix warnings into it.
kube_get() {
  retry 120 kube_get_once "$@" >&2 || return
  cat result.txt
}

kube_get_once() {
  kube_quick get "$@" >result.txt
}

# Prints the version that the control plane was made with or last upgraded to.
cluster_version() {
  kube_get configmap kubeadm-config --namespace kube-system --output 'jsonpath={.data.ClusterConfiguration}' >cluster.txt
  sed -n 's/^kubernetesVersion: v//p' cluster.txt
}
