# Taking a node out of service, and putting it back.

# An upgrade and the drain hook can both keep this node cordoned. Each notes that in a file, its hold.
# shellcheck disable=SC2034 # The scripts use these variables.
UPGRADE_HOLD=$STATE/drained HOOK_HOLD=$STATE/drained-by-hook

# is_cordoned NODE: ends the script if the API does not answer.
is_cordoned() {
  unschedulable=$(kube_get node "$1" --ignore-not-found --output 'jsonpath={.spec.unschedulable}') || exit
  [ "$unschedulable" = true ]
}

# The only node of a cluster is never drained, because its pods have nowhere to go.
has_other_nodes() {
  kube_get nodes --output name >nodes.txt || exit
  grep -qvxF "node/$NODE" nodes.txt
}

# cordon HOLD: cordons this node. One that an operator has cordoned gets no hold, so nothing here uncordons it.
cordon() {
  if [ ! -e "$UPGRADE_HOLD" ] && [ ! -e "$HOOK_HOLD" ] && is_cordoned "$NODE"; then
    echo "$NODE is cordoned already, and will stay so"
    return 0
  fi
  # The file must outlive a reboot that does not flush the disk.
  : >"$1"
  sync "$1" "$STATE"
  retry 120 kube_quick cordon "$NODE"
}

# uncordon HOLD: gives up that hold, and uncordons this node if it was the last.
uncordon() {
  if [ ! -e "$1" ]; then
    return 0
  fi
  if [ -e "$UPGRADE_HOLD" ] && [ -e "$HOOK_HOLD" ]; then
    echo "$NODE stays cordoned until both its upgrade and the change to its server are over"
  elif is_cordoned "$NODE"; then
    retry 120 kube_quick uncordon "$NODE"
  fi
  rm "$1"
}

# try_draining NODE [FLAG…]: cordons a node and moves all pods off it. If that fails, it prints why.
try_draining() {
  # A worker that drains itself may not read a pod once that has left it, so kubectl fails although the drain worked.
  # That can repeat, as while the pods of kube-proxy are replaced, until an attempt finds no pods.
  for _ in 1 2 3 4 5 6 7 8; do
    if drain_once "$@"; then
      return 0
    fi
    grep -q 'is forbidden' drain.txt || break
    sleep 1
  done
  cat drain.txt >&2
  return 1
}

drain_once() {
  echo "Draining $1"
  kube drain --ignore-daemonsets --delete-emptydir-data --timeout "${VAR_DRAIN_TIMEOUT_SECONDS}s" "$@" >drain.txt 2>&1
}

# fail_to_drain NODE
fail_to_drain() {
  fail "$1 could not be drained. Move the pods named above, or raise drain_timeout_seconds"
}
