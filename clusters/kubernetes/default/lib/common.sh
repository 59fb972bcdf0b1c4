# What every script of the package starts with.
# shellcheck disable=SC2034 # The scripts use these variables.
. ./shared/debian.sh
. ./shared/retry.sh
. ./shared/network.sh

PATH=/usr/local/bin:$PATH
KUBERNETES=/etc/kubernetes
# What this package knows of the node: `fixed` settings, the installed `version`, and marks of unfinished work.
STATE=/var/lib/provisioning-kubernetes/v1
# Every node runs a balancer here, so the address outlives any control-plane node.
ENDPOINT=127.0.0.1:7443
# Set on a node once its join is complete. It holds the server's machine ID.
JOINED=provisioning/joined

node_name() {
  printf '%s\n' "$1" | tr '[:upper:]' '[:lower:]'
}

node_address() {
  address=$PROVISIONING_PRIVATE_IP
  [ "$VAR_NODE_ADDRESS" = private ] || address=$PROVISIONING_PUBLIC_IP
  case $address in
    *[!0-9.]*) getent ahostsv4 "$address" | awk 'NR == 1 { print $1 }' ;;
    *) echo "$address" ;;
  esac
}

NODE=$(node_name "$PROVISIONING_HOSTNAME")
ADDRESS=$(node_address)

is_control_plane() {
  [ "$PROVISIONING_ROLE" = control-plane ]
}

# kubectl with the strongest credentials of this node. A control-plane node asks its own API server, since the
# balancer may pick the very one that is being changed.
kube() {
  if is_control_plane; then
    set -- --kubeconfig "$KUBERNETES/admin.conf" --server "https://$ADDRESS:6443" "$@"
  else
    set -- --kubeconfig "$KUBERNETES/kubelet.conf" "$@"
  fi
  kubectl --cache-dir "$STATE/cache" "$@"
}

# The same, for a request that should be quick.
ask() {
  kube --request-timeout 15s "$@"
}

# lookup ARGUMENT…: `kubectl get`, repeated while the API is away. Its warnings stay out of the result.
lookup() {
  retry 120 lookup_once "$@" >&2 && cat lookup.txt
}

lookup_once() {
  ask get "$@" >lookup.txt
}

# The version that the control plane was made with or last upgraded to.
cluster_version() {
  lookup configmap kubeadm-config --namespace kube-system --output 'jsonpath={.data.ClusterConfiguration}' >cluster.txt
  sed -n 's/^kubernetesVersion: v//p' cluster.txt
}

# drain NODE [FLAG…]: a node that cannot be emptied goes back into service.
drain() {
  drain_once "$@" && return
  # A worker may not ask about a pod that has left it, which kubectl takes for a failure. Now it finds none to ask about.
  ! grep -q 'is forbidden' drain.txt || ! drain_once "$@" || return 0
  cat drain.txt >&2
  ask uncordon "$1" || true
  fail "$1 could not be drained, and is back in service. Move the pods named above, or raise drain_timeout_seconds"
}

drain_once() {
  echo "Draining $1"
  kube drain --ignore-daemonsets --delete-emptydir-data --timeout "${VAR_DRAIN_TIMEOUT_SECONDS}s" "$@" >drain.txt 2>&1
}
