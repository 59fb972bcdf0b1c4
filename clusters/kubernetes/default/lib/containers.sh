# Stopping this node's containers through containerd, while kubelet is stopped. kubelet starts them again, as after a
# reboot.

all_containers() {
  ctr --namespace k8s.io tasks list | awk '$3 == "RUNNING" { print $1 }'
}

# Prints the running containers that are not part of the control plane.
workload_containers() {
  for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    ctr --namespace k8s.io containers list --quiet "labels.\"io.kubernetes.pod.name\"==\"$component-$NODE\""
  done >control-plane.ids
  all_containers | grep -vxF -f control-plane.ids || true
}

# signal_containers LIST SIGNAL. One may end by itself meanwhile.
signal_containers() {
  for id in $("$1"); do
    ctr --namespace k8s.io tasks kill --signal "$2" "$id" 2>/dev/null || true
  done
}

have_ended() {
  [ -z "$("$1")" ]
}

# kill_containers LIST
kill_containers() {
  signal_containers "$1" SIGKILL
  retry 60 have_ended "$1" || fail "Some containers of $NODE do not end"
}

# stop_containers LIST: ends those that the function LIST prints. They get as long as a pod does by default.
stop_containers() {
  signal_containers "$1" SIGTERM
  if ! retry 30 have_ended "$1" 2>/dev/null; then
    kill_containers "$1"
  fi
}
