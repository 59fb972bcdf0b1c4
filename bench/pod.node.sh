#!/bin/sh
# The part of pod.sh that runs on each new server, up to kubeadm. Arguments: its name, its address and its image archives.
set -eu
node=$1 address=$2 archives=$3
arch=$(dpkg --print-architecture)

# The downloads run beside apt.
jobs=
for program in kubeadm kubelet kubectl; do
  curl -fsS --output "/usr/local/bin/$program" "$MIRROR/v$VERSION/bin/linux/$arch/$program" &
  jobs="$jobs $!"
done
mkdir -p /opt/cni/bin /etc/containerd
curl -fsS "$MIRROR/v$CNI_VERSION/cni-plugins-linux-$arch-v$CNI_VERSION.tgz" | tar -xz -C /opt/cni/bin &
jobs="$jobs $!"

printf '%s\n' "$CONTAINERD_CONFIG" >/etc/containerd/config.toml
printf '%s\n' "$VXLAN" >/usr/local/lib/vxlan.sh
cat >/etc/systemd/system/kubelet.service <<END
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \$KUBELET_KUBEADM_ARGS --node-ip=$address
Restart=always
END
cat >/etc/systemd/system/vxlan.service <<END
[Unit]
StartLimitIntervalSec=0
[Service]
Environment=NODE=$node ADDRESS=$address POD_RANGE=$POD_RANGE
CacheDirectory=vxlan
ExecStart=/bin/sh /usr/local/lib/vxlan.sh
Restart=always
END

export DEBIAN_FRONTEND=noninteractive
apt-get -qq update
# containerd starts as it is installed, if systemd is up by then.
until [ -S /run/systemd/private ]; do sleep 0.05; done
apt-get -qq --yes --no-install-recommends -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold \
  install containerd runc conntrack iptables
echo 1 >/proc/sys/net/ipv4/ip_forward

for archive in $archives; do
  curl -fsS "$MIRROR/$archive" | ctr --namespace k8s.io images import - &
  jobs="$jobs $!"
done
for job in $jobs; do
  wait "$job"
done
chmod 755 /usr/local/bin/kube*
