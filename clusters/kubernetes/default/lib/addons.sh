# What a control-plane node keeps in the cluster itself.

apply_file() {
  retry 120 ask apply --server-side --force-conflicts --field-manager provisioning --filename "$1"
}

apply_corefile() {
  [ -n "$VAR_COREFILE" ] || return 0
  printf '%s' "$VAR_COREFILE" >Corefile
  lookup configmap coredns --namespace kube-system --output 'jsonpath={.data.Corefile}' >Corefile.now
  [ "$(cat Corefile)" != "$(cat Corefile.now)" ] || return 0
  kube create configmap coredns --namespace kube-system --from-file Corefile --dry-run=client --output yaml >coredns.yaml
  apply_file coredns.yaml
  retry 120 ask rollout restart deployment/coredns --namespace kube-system
}

apply_taint() {
  taint=node-role.kubernetes.io/control-plane
  if [ "$(cat files/workloads.txt)" = refused ]; then
    retry 120 ask taint node "$NODE" --overwrite "$taint:NoSchedule"
    return
  fi
  lookup node "$NODE" --output 'jsonpath={.spec.taints[*].key}' >taints.txt
  ! grep -qF "$taint" taints.txt || retry 120 ask taint node "$NODE" "$taint-"
}

# A changed command restarts every Flannel pod. So a Flannel that runs without the flag for source ports gets it only
# with a new image, which restarts the pods anyway, or from the action update-flannel.
apply_flannel() {
  flag=--ip-masq-fully-random-disable
  lookup daemonset flannel --namespace kube-system --ignore-not-found \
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

apply_addons() {
  apply_taint
  apply_file files/access.yaml
  apply_corefile
  [ "$VAR_NETWORK" != flannel ] || apply_flannel
}
