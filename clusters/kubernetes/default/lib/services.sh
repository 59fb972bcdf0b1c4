# The node's systemd services: the balancer, kubelet and the pod network `vxlan`.

UNITS=/etc/systemd/system
SCRIPTS=/usr/local/lib/kubernetes
KUBELET_ARGS=$UNITS/kubelet.service.d/provisioning-arguments.conf

# put_and_restart SOURCE TARGET MODE UNIT…: put_file, and if the content differed, restarts those units that run.
# It is for files that ensure_service is not given. Adding one there would restart the service on every existing node.
put_and_restart() (
  source=$1 target=$2 mode=$3
  shift 3
  if cmp -s "$source" "$target"; then
    set --
  fi
  put_file "$source" "$target" "$mode"
  for unit; do
    if systemctl is-active --quiet "$unit"; then
      echo "Running systemctl restart $unit"
      systemctl daemon-reload
      systemctl restart "$unit"
    fi
  done
)

# As ensure_service, but watches neither the unit nor the files.
ensure_service_unwatched() (
  export PROVISIONING_WATCH=/dev/null
  ensure_service "$@"
)

balancer_config() {
  listen=$ENDPOINT
  if is_control_plane && [ "$VAR_PUBLIC_API" = true ]; then
    listen=0.0.0.0:${ENDPOINT#*:}
  fi
  cat <<END
global
  user haproxy
  group haproxy
  maxconn 4000
  # After a reload, the old process no longer checks the servers of the watches that it holds.
  hard-stop-after 30s

defaults
  mode tcp
  timeout connect 3s
  timeout check 10s
  timeout client 1h
  timeout server 1h
  retries 3
  option redispatch 1

frontend api
  bind $listen
  # API servers that are all too busy to pass a check may still answer.
  use_backend any if { nbsrv(ready) eq 0 }
  default_backend ready

backend any
$(balancer_servers)

backend ready
  option httpchk GET /readyz
  # Only the check skips verification. Clients have their own TLS session with the API server.
  default-server check check-ssl verify none inter 3s fastinter 1s downinter 1s rise 1 fall 3 on-marked-down shutdown-sessions
$(balancer_servers)
END
}

balancer_servers() {
  awk 'NF { print "  server " $1 " " $2 ":6443 init-addr libc,none" }' files/control-plane.txt
}

start_balancer() {
  balancer_config >balancer.cfg
  haproxy -c -q -f balancer.cfg || fail "HAProxy refuses the balancer's new configuration"
  put_file balancer.cfg "$KUBERNETES/balancer.cfg"
  put_and_restart files/kubernetes-balancer.service "$UNITS/kubernetes-balancer.service" 644 kubernetes-balancer
  ensure_service kubernetes-balancer reload "$KUBERNETES/balancer.cfg"
}

# Prints kubelet's settings for this node. They cannot be in kubeadm's configuration, which all nodes share.
kubelet_node_config() {
  driver=cgroupfs
  if grep -Eq '^ *SystemdCgroup *= *true' /etc/containerd/config.toml; then
    driver=systemd
  fi
  resolver=/run/systemd/resolve/resolv.conf
  if [ ! -e "$resolver" ]; then
    resolver=/etc/resolv.conf
  fi
  cat <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $ADDRESS
cgroupDriver: $driver
resolvConf: $resolver
failSwapOn: false
END
  if ! in_container; then
    return 0
  fi
  # In a container, kubelet cannot lower its OOM score. It also sees the host's disk, and must not delete images or
  # evict pods when that is full.
  cat <<END
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 100Mi, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0% }
END
}

# Prints the id by which the cloud's controller knows this server. Without one, it goes by the node's name.
provider_id() {
  if [ -n "$VAR_PROVIDER_ID" ]; then
    echo "$VAR_PROVIDER_ID"
    return 0
  fi
  case $PROVISIONING_SERVER_PROVIDER in
    hetzner) echo "hcloud://$PROVISIONING_SERVER_ID" ;;
    cloudscale) echo "cloudscale://$PROVISIONING_SERVER_ID" ;;
    upcloud) echo "upcloud:////$PROVISIONING_SERVER_ID" ;;
    aws) echo "aws:///$PROVISIONING_SERVER_ZONE/$PROVISIONING_SERVER_ID" ;;
  esac
}

# Prints kubelet's further flags, one on each line.
kubelet_args() {
  if [ "$VAR_CLOUD_CONTROLLER" = true ]; then
    echo --cloud-provider=external
    provider_id | sed 's/^/--provider-id=/'
  fi
  grep . files/kubelet-args.txt || true
}

# kubelet reads its flags before it prints its version.
check_kubelet_args() {
  program=$DOWNLOADS/kubelet
  [ -e "$program" ] || program=/usr/local/bin/kubelet
  chmod 755 "$program"
  if ! said=$(kubelet_args | xargs --no-run-if-empty --delimiter '\n' "$program" --version 2>&1); then
    fail "kubelet refuses kubelet_args: $(echo "$said" | tail -n 1)"
  fi
}

# The flags are in a drop-in, which repeats the unit's command. A change to the unit itself would restart every kubelet.
configure_kubelet_args() {
  if [ -z "$(kubelet_args)" ]; then
    rm -f "$KUBELET_ARGS"
    return 0
  fi
  {
    printf '%s\n' '[Service]' ExecStart=
    sed -n '/^ExecStart=/,/[^\\]$/p' files/kubelet.service | sed '$s/$/ \\/'
    kubelet_args | sed 's/[\\"]/\\&/g; s/[%$]/&&/g; s/.*/"&"/' | paste -sd ' ' -
  } | put_file - "$KUBELET_ARGS"
}

configure_kubelet() {
  echo 'net.ipv4.ip_forward = 1' | put_file - /etc/sysctl.d/90-kubernetes.conf
  kubelet_node_config | put_file - "$KUBERNETES/kubelet.d/10-node.conf"
  put_file files/kubelet-config.json "$KUBERNETES/kubelet.d/20-variables.conf"
  put_file files/prepare-node.sh "$SCRIPTS/prepare-node.sh"
  put_file files/kubelet.service "$UNITS/kubelet.service"
  configure_kubelet_args
  # shellcheck disable=SC2046
  start_only_with_volumes kubelet $(data_folders)
  printf '%s\n' "NODE=$NODE" "ADDRESS=$ADDRESS" "POD_RANGE=$VAR_POD_RANGE" "SERVICE_RANGE=$VAR_SERVICE_RANGE" >node.env
  put_and_restart node.env "$KUBERNETES/node.env" 644 kubelet kubernetes-vxlan
  # kubelet's unit runs this script too, but kubeadm checks for its effects before kubelet first starts.
  ADDRESS=$ADDRESS SERVICE_RANGE=$VAR_SERVICE_RANGE sh files/prepare-node.sh
  watch_command net.ipv4.ip_forward 'cat /proc/sys/net/ipv4/ip_forward'
  systemctl daemon-reload
}

# Any change to these files restarts kubelet, also one to a comment.
start_kubelet() {
  # The program is too large to hash at each --verify, and kubelet.d may hold files of the user. put_file watches ours.
  set -- /usr/local/bin/kubelet "$UNITS/kubelet.service" "$KUBERNETES"/kubelet.d/*.conf
  if [ -e "$KUBELET_ARGS" ]; then
    set -- "$@" "$KUBELET_ARGS"
  fi
  ensure_service_unwatched kubelet restart "$@"
  watch_unit kubelet
}

# Any change to these files restarts the service, also one to a comment.
start_vxlan() {
  put_file files/vxlan.sh "$SCRIPTS/vxlan.sh"
  put_file files/kubernetes-vxlan.service "$UNITS/kubernetes-vxlan.service"
  # The service makes its tunnel and its CNI configuration only as it starts.
  if [ ! -e /sys/class/net/kube-vxlan ] || [ ! -e /etc/cni/net.d/10-kube-vxlan.conflist ]; then
    rm -f "$SERVICE_STAMPS/kubernetes-vxlan/restart"
  fi
  ensure_service_unwatched kubernetes-vxlan restart "$SCRIPTS/vxlan.sh" "$UNITS/kubernetes-vxlan.service"
  watch_restarting_unit kubernetes-vxlan
}

# For a service that ends with its connection to the API, and is started again. watch_unit would take that pause for drift.
watch_restarting_unit() {
  watch_command "the state of $1" "systemctl is-active $1 | grep -x -e inactive -e failed; systemctl is-enabled $1"
}
