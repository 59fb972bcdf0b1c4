#!/bin/sh
# Runs on a node before its server goes down. Cordons it, and evicts the pods that a controller will start elsewhere.
# Pods without a controller stay, since they come back after a reboot; evict.sh removes them if the node leaves.
# `kubectl drain` cannot do that: it either deletes them or refuses to begin.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/drain.sh

# Prints a line for each pod that is to move: UID NAMESPACE NAME CONTROLLER, and a time if it is ending already.
# The controller of a static pod is its Node.
list_pods() {
  fields='{.metadata.uid} {.metadata.namespace} {.metadata.name}'
  fields="$fields kind={.metadata.ownerReferences[?(@.controller==true)].kind} {.metadata.deletionTimestamp}"
  kube_quick get pods --all-namespaces --field-selector "spec.nodeName=$NODE,status.phase!=Succeeded,status.phase!=Failed" \
    --output "jsonpath={range .items[*]}$fields"'{"\n"}{end}' >pods.txt || return
  awk '$4 != "kind=" && $4 != "kind=DaemonSet" && $4 != "kind=Node"' pods.txt
}

# Notes which pods are here now. Later ones tolerate the cordon, and would come back after each eviction.
choose_pods() {
  list_pods >listed.txt || return
  cut -d ' ' -f 1 listed.txt >chosen.txt
}

# evict UID NAMESPACE NAME: the API refuses while that would break a disruption budget.
evict() {
  printf '{ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "namespace": "%s", "name": "%s" },
    "deleteOptions": { "preconditions": { "uid": "%s" } } }\n' "$2" "$3" "$1" |
    kube_quick create --raw "/api/v1/namespaces/$2/pods/$3/eviction" --filename - >/dev/null
}

# Evicts the chosen pods, and fails while any is still here. It does not wait for a pod to end if kubelet is down,
# since only kubelet can confirm that.
try_evicting() {
  list_pods >listed.txt || return
  grep -F -f chosen.txt listed.txt >left.txt || return 0
  waiting=false
  while read -r uid namespace name _ ending; do
    if [ -z "$ending" ]; then
      evict "$uid" "$namespace" "$name"
    elif ! systemctl is-active --quiet kubelet; then
      continue
    fi
    echo "The pod $namespace/$name is still on $NODE"
    waiting=true
  done <left.txt
  if [ "$waiting" = true ]; then
    sleep 1
    return 1
  fi
}

# Gives up early without the API, because the reboot may be what repairs this node.
retry 15 kube_quick get --raw /version >/dev/null || fail "$NODE cannot reach the API"
known=$(kube_get node "$NODE" --ignore-not-found --output name)
if [ -z "$known" ]; then
  echo "$NODE has left the cluster"
  exit 0
fi
if ! has_other_nodes; then
  echo "$NODE is the only node, so its pods stay"
  exit 0
fi

cordon "$HOOK_HOLD"
retry 120 choose_pods
echo "Pods to move off $NODE: $(wc -l <chosen.txt)"
retry "$VAR_DRAIN_TIMEOUT_SECONDS" try_evicting || fail_to_drain "$NODE"
