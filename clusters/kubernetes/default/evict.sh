#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/etcd.sh

leaver=$(node_name "$PROVISIONING_MEMBER_HOSTNAME")

# A dead node counts as Ready for almost a minute, so its kubelet is asked.
is_alive() {
  for _ in 1 2; do
    ! ask get --raw "/api/v1/nodes/$leaver/proxy/healthz" >/dev/null 2>&1 || return 0
  done
  return 1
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
