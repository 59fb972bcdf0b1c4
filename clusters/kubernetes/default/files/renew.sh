#!/bin/sh
# Renews this control-plane node's certificates and kubeconfigs 90 days before they end. etcd and the API server read
# new ones as they run, so the API goes on answering. It can be interrupted and run again.
set -eu
PATH=/usr/local/bin:$PATH
cd /etc/kubernetes

MARGIN=$((90 * 24 * 3600))
STATE=/var/lib/provisioning-kubernetes/v1
# Exists from the start of a renewal until the programs have the new files.
RENEWING=$STATE/renewing
# `status` shows this file's line.
ERROR=pki/apiserver.crt.error
LEASE=provisioning-renewal

kube() {
  kubectl --kubeconfig admin.conf --server "https://$ADDRESS:6443" --cache-dir "$STATE/cache" --request-timeout 15s \
    --namespace kube-system "$@"
}

# True if the certificate on standard input ends within the margin.
ends_soon() {
  openssl x509 -checkend "$MARGIN" -noout 2>/dev/null | grep -q 'will expire'
}

is_due() {
  for file in pki/*.crt pki/etcd/*.crt; do
    case $file in *ca.crt) continue ;; esac
    ! ends_soon <"$file" || return 0
  done
  for file in admin.conf controller-manager.conf scheduler.conf; do
    ! sed -n 's/^ *client-certificate-data: //p' "$file" | base64 --decode | ends_soon || return 0
  done
  return 1
}

# The API server talks to itself with a certificate that it makes as it starts, and that only a restart renews.
api_is_old() {
  timeout 10 openssl s_client -connect "$ADDRESS:6443" -servername apiserver-loopback-client </dev/null 2>/dev/null | ends_soon
}

# wait_for WHAT SECONDS COMMAND…
wait_for() {
  doing="waiting for $1"
  deadline=$(($(date +%s) + $2))
  shift 2
  until "$@" >/dev/null 2>&1; do
    [ "$(date +%s)" -lt "$deadline" ] || exit 1
    sleep 1
  done
}

# True once no other node renews. Where the API does not answer, as after the certificates have ended, it goes ahead.
take_turn() {
  held=$(kube get lease "$LEASE" --ignore-not-found --output 'jsonpath={.spec.holderIdentity} {.metadata.creationTimestamp}') || return 0
  if [ -z "$held" ]; then
    kube create --validate=false --filename - <<END
{ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": { "name": "$LEASE" }, "spec": { "holderIdentity": "$NODE" } }
END
  elif [ "${held% *}" != "$NODE" ]; then
    # A node that died with the lease loses it after half an hour.
    [ $(($(date +%s) - $(date -d "${held#* }" +%s))) -lt 1800 ] || kube delete lease "$LEASE"
    return 1
  fi
}

running() {
  ctr --namespace k8s.io containers list --quiet "labels.\"io.kubernetes.container.name\"==\"$1\",labels.\"io.kubernetes.pod.name\"==\"$1-$NODE\"" |
    while read -r id; do
      ctr --namespace k8s.io tasks list | awk -v id="$id" '$1 == id && $3 == "RUNNING" { print id }'
    done
}

# is_back COMPONENT OLD_CONTAINER URL
is_back() {
  running "$1" | grep -qvxF "${2:-none}" && curl --fail --silent --insecure --noproxy '*' --max-time 5 "$3"
}

# restart COMPONENT URL: ends its container, which kubelet starts again, and waits until the URL answers.
restart() {
  echo "Restarting $1"
  old=$(running "$1")
  [ -z "$old" ] || ctr --namespace k8s.io tasks kill "$old"
  wait_for "$1 to come back" 360 is_back "$1" "$old" "$2"
}

# Keeps kubelet from starting a container for eight seconds. The balancers need five to notice that an API server has
# gone, and a new one answers "Forbidden" until it is ready. systemd wakes kubelet, also if this script is killed.
pause_kubelet() {
  doing='pausing kubelet'
  systemd-run --quiet --collect --property 'ExecStartPre=systemctl kill --signal STOP kubelet' \
    --property 'ExecStopPost=systemctl kill --signal CONT kubelet' sleep 8
}

all_api_servers_ready() {
  states=$(kube get pods --selector component=kube-apiserver --output 'jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}') &&
    [ "${states#*False}" = "$states" ]
}

renew() {
  : >"$RENEWING"
  doing='renewing them with kubeadm'
  kubeadm certs renew all --config renewal.yaml
  # The install's output `kubeconfig` gets the new one, for bundles and for the tunnel. A later value wins.
  if [ -e "$OUTPUTS" ]; then
    { echo 'kubeconfig<<END' && cat admin.conf && echo END; } >"$RENEWING"
    cat "$RENEWING" >>"$OUTPUTS"
  fi
  restart kube-controller-manager https://127.0.0.1:10257/healthz
  restart kube-scheduler https://127.0.0.1:10259/healthz
  rm "$RENEWING"
}

finish() {
  if [ "$1" != 0 ]; then
    echo "the renewal of the certificates failed while $doing. See journalctl --unit kubernetes-renewal" | tee "$ERROR" >&2
  fi
  if [ -n "${has_turn:-}" ]; then
    kube delete lease "$LEASE" --ignore-not-found >/dev/null || true
  fi
}

umask 077
doing='reading them'
trap 'finish $?' EXIT
if [ -e "$RENEWING" ] || is_due || api_is_old; then
  wait_for 'another node to finish its own' 2400 take_turn
  has_turn=1
  if [ -e "$RENEWING" ] || is_due; then
    renew
  fi
  if api_is_old; then
    wait_for 'the other API servers to be ready' 300 all_api_servers_ready
    pause_kubelet
    restart kube-apiserver "https://$ADDRESS:6443/readyz"
  fi
fi
rm -f "$ERROR"
