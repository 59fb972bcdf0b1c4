# The objects that a control-plane node applies to the cluster: its taint, access rules, the storage class,
# CoreDNS's settings and Flannel.

apply_file() {
  retry 120 kube_quick apply --server-side --force-conflicts --field-manager provisioning --filename "$1"
}

apply_corefile() {
  if [ -z "$VAR_COREFILE" ]; then
    return 0
  fi
  printf '%s' "$VAR_COREFILE" >Corefile
  kube_get configmap coredns --namespace kube-system --output 'jsonpath={.data.Corefile}' >Corefile.now
  if [ "$(cat Corefile)" = "$(cat Corefile.now)" ]; then
    return 0
  fi
  kube create configmap coredns --namespace kube-system --from-file Corefile --dry-run=client --output yaml >coredns.yaml
  apply_file coredns.yaml
  retry 120 kube_quick rollout restart deployment/coredns --namespace kube-system
}

apply_taint() {
  taint=node-role.kubernetes.io/control-plane
  if [ "$(cat files/workloads.txt)" = refused ]; then
    retry 120 kube_quick taint node "$NODE" --overwrite "$taint:NoSchedule"
    return
  fi
  kube_get node "$NODE" --output 'jsonpath={.spec.taints[*].key}' >taints.txt
  if grep -qF "$taint" taints.txt; then
    retry 120 kube_quick taint node "$NODE" "$taint-"
  fi
}

# A changed command restarts every Flannel pod. So a Flannel that runs without the flag for source ports gets it only
# with a new image, which restarts the pods anyway, or from the action update-flannel.
apply_flannel() {
  flag=--ip-masq-fully-random-disable
  kube_get daemonset flannel --namespace kube-system --ignore-not-found \
    --output 'jsonpath={.spec.template.spec.containers[0].image} {.spec.template.spec.containers[0].command}' >flannel.now
  image=$(cut -d ' ' -f 1 flannel.now)
  if grep -qF "image: \"$image\"" files/flannel.yaml && ! grep -qF -- "$flag" flannel.now; then
    echo "Flannel still picks random source ports. To change that: provisioning cluster run $PROVISIONING_NAME update-flannel"
    grep -vF -- "$flag" files/flannel.yaml >flannel-as-running.yaml
    apply_file flannel-as-running.yaml
  else
    apply_file files/flannel.yaml
  fi
}

# An older cluster gets the class only on request, since claims with no class would no longer bind as they did.
apply_storage() {
  if [ "$VAR_LOCAL_STORAGE" = false ]; then
    retry 120 kube_quick delete --ignore-not-found --filename files/storage.yaml
  elif [ "$VAR_LOCAL_STORAGE" = true ] || [ -e "$STATE/new" ]; then
    apply_file files/storage.yaml
  fi
  rm -f "$STATE/new"
}

apply_addons() {
  apply_taint
  apply_file files/access.yaml
  apply_storage
  apply_corefile
  if [ "$VAR_NETWORK" = flannel ]; then
    apply_flannel
  fi
}
