#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/etcd.sh

leaver=$(node_name "$PROVISIONING_MEMBER_HOSTNAME")

# A dead node counts as Ready for almost a minute, and a live one may miss a probe. Its pods are deleted by force only
# when both signs agree.
is_alive() {
  deadline=$(($(date +%s) + 180))
  until ask get --raw "/api/v1/nodes/$leaver/proxy/healthz" >/dev/null 2>&1; do
    ready=$(lookup node "$leaver" --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}') || exit
    [ "$ready" = True ] || return 1
    [ "$(date +%s)" -lt "$deadline" ] || return 0
    sleep 2
  done
}

known=$(lookup node "$leaver" --ignore-not-found --output name)
if [ -n "$known" ] && is_alive; then
  drain "$leaver" --force
elif [ -n "$known" ]; then
  # No budget can protect pods that are already gone, and no kubelet will confirm their end.
  echo "$leaver does not answer. Deleting its pods"
  drain "$leaver" --force --disable-eviction --grace-period 0 --skip-wait-for-delete-timeout 1
fi

if [ "$PROVISIONING_MEMBER_ROLE" = control-plane ]; then
  retry 120 remove_etcd_member "$leaver" "$(member_address)"
fi
retry 120 ask delete node "$leaver" --ignore-not-found
