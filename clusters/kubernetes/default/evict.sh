#!/bin/sh
# Runs on a control-plane node that stays. Drains another node, and removes it from the cluster.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/drain.sh
. ./lib/etcd.sh

leaving=$(node_name "$PROVISIONING_MEMBER_HOSTNAME")

# False only if the node's kubelet does not answer and Kubernetes no longer calls it Ready. Neither is enough alone: a
# live kubelet may miss a request, and a dead node stays Ready for almost a minute.
is_alive() {
  deadline=$(($(date +%s) + 180))
  until kube_quick get --raw "/api/v1/nodes/$leaving/proxy/healthz" >/dev/null 2>&1; do
    ready=$(kube_get node "$leaving" --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}') || exit
    if [ "$ready" != True ]; then
      return 1
    fi
    if [ "$(date +%s)" -ge "$deadline" ]; then
      return 0
    fi
    sleep 2
  done
}

# drain FLAG…: if it fails, the node goes back into service, unless an operator or its own drain.sh had cordoned it.
drain() {
  was_cordoned=false
  if is_cordoned "$leaving"; then
    was_cordoned=true
  fi
  if try_draining "$leaving" "$@"; then
    return 0
  fi
  if [ "$was_cordoned" = false ]; then
    kube_quick uncordon "$leaving" || true
  fi
  fail_to_drain "$leaving"
}

claims=$(kube_get persistentvolumes --selector "provisioning/node=$leaving,provisioning/disk=server" --output \
  'jsonpath={range .items[*]} {.spec.claimRef.namespace}/{.spec.claimRef.name}{end}')
known=$(kube_get node "$leaving" --ignore-not-found --output name)
if [ -n "$known" ] && is_alive; then
  if [ -n "$claims" ]; then
    fail "The disk of $leaving holds the data of these claims:$claims. Move what you need, and delete them and their volumes"
  fi
  drain --force
elif [ -n "$known" ]; then
  # Ignores disruption budgets, since the pods are gone already, and does not wait, since no kubelet will confirm.
  echo "$leaving does not answer. Deleting its pods"
  [ -z "$claims" ] || echo "Its disk held the data of these claims, whose pods wait until you delete them:$claims"
  drain --force --disable-eviction --grace-period 0 --skip-wait-for-delete-timeout 1
fi

if [ "$PROVISIONING_MEMBER_ROLE" = control-plane ]; then
  retry 120 remove_etcd_member "$leaving" "$(member_address)"
fi
retry 120 kube_quick delete node "$leaving" --ignore-not-found
retry 120 kube_quick delete clusterrolebinding,clusterrole "provisioning:join:$leaving" --ignore-not-found
