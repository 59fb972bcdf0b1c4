# The labels and taints of the variable `nodes`. A node may not set its own, so the control plane does it.

# An annotation that lists what a node was given, so that just this is taken away again.
GIVEN=provisioning/given

# wanted_for NODE label|taint: prints KEY=VALUE or a taint on each line. Of two with the same key, the later counts.
wanted_for() {
  while read -r hostname pattern kind value; do
    # shellcheck disable=SC2254 # It is a glob.
    case $hostname in
      $pattern) [ "$kind" != "$2" ] || printf '%s %s\n' "$hostname" "$value" ;;
    esac
  done <files/nodes.txt | awk -v node="$1" 'tolower($1) == node { key = $2; sub(/=[^:]*/, "", key); last[key] = $2 }
    END { for (key in last) print last[key] }' | sort
}

# label_node KUBECTL NODE GIVEN: gives the node what is wanted, and takes away the rest of what it was GIVEN.
label_node() {
  taints=$(wanted_for "$2" taint)
  wanted=$({ wanted_for "$2" label && echo "$taints"; } | xargs)
  if [ "$wanted" = "$3" ] && { [ -z "$wanted" ] || [ -z "${PROVISIONING_REPAIR:-}" ]; }; then
    return 0
  fi
  for old in $3; do
    case $old in
      *:*) echo "$taints" | grep -qxF -- "$old" || retry 120 remove_taint "$1" "$2" "$old" ;;
    esac
  done
  if [ -n "$taints" ]; then
    # shellcheck disable=SC2086
    retry 120 "$1" taint node "$2" --overwrite $taints
  fi
  # An apply removes the labels that it set before, and no longer has.
  cat >node.yaml <<END
apiVersion: v1
kind: Node
metadata:
  name: "$2"
  annotations: { $GIVEN: "$wanted" }
  labels: { $(wanted_for "$2" label | sed 's/\(.*\)=\(.*\)/"\1": "\2"/' | paste -sd , -) }
END
  retry 120 "$1" apply --server-side --force-conflicts --field-manager provisioning-labels --filename node.yaml
}

# remove_taint KUBECTL NODE TAINT
remove_taint() {
  said=$("$1" taint node "$2" "$3-" 2>&1) || echo "$said" | grep -q 'taint .* not found' || fail "$said"
}

label_all_nodes() {
  kube_get nodes --output "jsonpath={range .items[*]}{.metadata.name} {.metadata.annotations.$GIVEN}{\"\n\"}{end}" >given.txt
  while read -r name given; do
    label_node kube_quick "$name" "$given" </dev/null
  done <given.txt
}

# let_newcomer_label NODE: lets the join token in token.txt change that one node. The token lasts half an hour.
let_newcomer_label() {
  cat >newcomer.yaml <<END
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: "provisioning:join:$1" }
rules: [{ apiGroups: [""], resources: [nodes], resourceNames: ["$1"], verbs: [get, patch] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: "provisioning:join:$1" }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "provisioning:join:$1" }
subjects: [{ apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:bootstrap:$(cut -d . -f 1 token.txt)" }]
END
  retry 120 kube_quick apply --server-side --force-conflicts --field-manager provisioning --filename newcomer.yaml
}

kube_as_newcomer() {
  kubectl --cache-dir "$STATE/cache" --kubeconfig newcomer.conf --request-timeout 15s "$@"
}

# Labels a worker that has just joined, with its token. The control plane had its turn before the node existed.
label_newcomer() {
  (
    umask 077
    discovery_config | sed 's/name: ""/name: own/' >newcomer.conf
    cat >>newcomer.conf <<END
users: [{ name: own, user: { token: "$JOIN_TOKEN" } }]
contexts: [{ name: own, context: { cluster: own, user: own } }]
current-context: own
END
  )
  label_node kube_as_newcomer "$NODE" ''
  rm newcomer.conf
}

# Prints the taints with which this node registers, so that no pod comes before them.
first_taints() {
  wanted_for "$NODE" taint | sed 's/^\([^=:]*\)=\{0,1\}\(.*\):\(.*\)/{ key: "\1", value: "\2", effect: \3 }/' | paste -sd , -
}
