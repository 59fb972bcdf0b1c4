# The services that look after a node with no operator: the renewal of certificates, and the local volumes.

start_renewal() {
  cluster_config "$VAR_VERSION" | sed '/^---/,$d' | put_file - "$KUBERNETES/renewal.yaml"
  put_file files/renew.sh "$SCRIPTS/renew.sh"
  printf 'OUTPUTS=%s\n' "$PROVISIONING_OUTPUT" | put_file - "$KUBERNETES/renewal.env"
  put_file files/kubernetes-renewal.service "$UNITS/kubernetes-renewal.service"
  put_file files/kubernetes-renewal.timer "$UNITS/kubernetes-renewal.timer"
  keep_running kubernetes-renewal.timer
  # The rest of the install needs the API, so certificates that have ended are renewed at once.
  if ! openssl x509 -checkend 0 -noout -in "$KUBERNETES/pki/apiserver.crt" >/dev/null; then
    NODE=$NODE ADDRESS=$ADDRESS OUTPUTS=/dev/null sh files/renew.sh
  fi
}

# Prints yes or no. The nodes have this right just where the cluster has the storage class.
may_serve_volumes() {
  kubectl --cache-dir "$STATE/cache" --kubeconfig "$KUBERNETES/kubelet.conf" --request-timeout 15s \
    auth can-i watch persistentvolumeclaims --all-namespaces 2>&1 | grep -ow -e '^yes' -e '^no'
}

start_or_stop_volumes() {
  answer=$(retry 120 may_serve_volumes)
  if [ "$answer" = no ] || [ "$VAR_LOCAL_STORAGE" = false ]; then
    [ ! -e "$UNITS/kubernetes-volumes.service" ] || remove_service kubernetes-volumes
    rm -f "$UNITS/kubernetes-volumes.service"
    return 0
  fi
  put_file files/volumes.sh "$SCRIPTS/volumes.sh"
  put_file files/kubernetes-volumes.service "$UNITS/kubernetes-volumes.service"
  start_only_with_volumes kubernetes-volumes "$VOLUMES"
  ensure_service_unwatched kubernetes-volumes restart "$SCRIPTS/volumes.sh" "$UNITS/kubernetes-volumes.service"
  watch_restarting_unit kubernetes-volumes
}
