#!/bin/sh
# The floor of the case `pod`: the same cluster from plain podman, apt and kubeadm commands, as parallel as they can be.
# It verifies no download, keeps no record, and has no balancer, packet filter, encryption or renewal of certificates.
# Arguments: the flags of a container server. pod.js sets the variables, and runs it in a lab.
set -eu
root=$(dirname "$0")/..
package=$root/clusters/kubernetes/default

CONTROL=main-control-plane-1 CONTROL_ADDRESS=10.0.0.11
WORKER=main-worker-1 WORKER_ADDRESS=10.0.0.21
POD_RANGE=10.244.0.0/16
TOKEN=$(openssl rand -hex 3).$(openssl rand -hex 8)
CONTAINERD_CONFIG=$(sed 's|{{.*}}|"registry.k8s.io/pause:3.10.1"|; s/@NESTED@/true/; s/@SYSTEMD_CGROUP@/false/' \
  "$root/taskservs/containerd/default/config.toml.j2")
VXLAN=$(cat "$package/files/vxlan.sh")
export MIRROR VERSION CNI_VERSION POD_RANGE CONTAINERD_CONFIG VXLAN

# start NAME ADDRESS ARCHIVES FLAG…: a server with all that kubeadm needs.
start() {
  name=$1 address=$2 archives=$3
  shift 3
  podman run --detach --name "$name" --hostname "$name" --network bench --ip "$address" "$@" \
    --label provisioning.infra=bench --label "provisioning.hostname=$name" --entrypoint /bin/sh \
    "$IMAGE" -c "$(cat "$root/providers/container/boot.sh")" boot podman nested root "$PUBLIC_KEY"
  podman exec --env MIRROR --env VERSION --env CNI_VERSION --env POD_RANGE --env CONTAINERD_CONFIG --env VXLAN \
    "$name" sh -c "$(cat "$root/bench/pod.node.sh")" node "$name" "$address" "$archives"
}

# kubeadm_on NAME init|join FLAG…: takes the configuration from standard input.
kubeadm_on() {
  name=$1
  shift
  podman exec --interactive "$name" sh -ec 'cat >/root/kubeadm.yaml; kubeadm "$@" --config /root/kubeadm.yaml' kubeadm "$@"
}

REGISTRATION='nodeRegistration: { imagePullPolicy: Never, ignorePreflightErrors: [Hostname] }'
LEASES='{ extraArgs: [{ name: leader-elect-lease-duration, value: 40s }, { name: leader-elect-renew-deadline, value: 35s }] }'

podman network create --disable-dns --subnet 10.0.0.0/24 bench
start "$WORKER" "$WORKER_ADDRESS" "$WORKER_ARCHIVES" "$@" &
worker=$!
start "$CONTROL" "$CONTROL_ADDRESS" "$CONTROL_PLANE_ARCHIVES" "$@"

kubeadm_on "$CONTROL" init --skip-token-print --skip-phases show-join-command <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
$REGISTRATION
localAPIEndpoint: { advertiseAddress: $CONTROL_ADDRESS }
bootstrapTokens: [{ token: "$TOKEN" }]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$VERSION
imageRepository: localhost
networking: { podSubnet: $POD_RANGE, serviceSubnet: 10.96.0.0/16 }
dns: { imageTag: "$COREDNS_TAG" }
etcd: { local: { imageTag: "$ETCD_TAG" } }
controllerManager: $LEASES
scheduler: $LEASES
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: { maxPerCore: 0 }
oomScoreAdj: 0
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 100Mi, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0% }
END

# The objects go in while the worker joins. The pod network needs those of access.yaml.
podman exec --interactive "$CONTROL" sh -ec 'kubectl --kubeconfig /etc/kubernetes/admin.conf \
  apply --server-side --force-conflicts --filename -; systemctl start vxlan' <<END &
$(cat "$package/files/access.yaml")
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: coredns, namespace: kube-system }, data: { Corefile: $COREFILE } }
$MANIFEST
END
objects=$!

# With a file for discovery, kubeadm does not wait for the controller manager to sign the cluster's information.
wait "$worker"
podman exec --interactive "$WORKER" sh -c 'cat >/root/discovery.conf' <<END
apiVersion: v1
kind: Config
clusters:
  - name: ""
    cluster:
      server: https://$CONTROL_ADDRESS:6443
      certificate-authority-data: $(podman exec "$CONTROL" base64 --wrap 0 /etc/kubernetes/pki/ca.crt)
END
kubeadm_on "$WORKER" join <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
$REGISTRATION
discovery: { file: { kubeConfigPath: /root/discovery.conf }, tlsBootstrapToken: "$TOKEN" }
END
podman exec "$WORKER" systemctl start vxlan
wait "$objects"
