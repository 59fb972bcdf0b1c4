# Saves etcd, the keys that all control-plane nodes share, and what verify.sh compares.
# shellcheck source-path=SCRIPTDIR/..
. ./lib/common.sh
. ./backup/snapshot.sh

umask 077
# Not cluster_version, whose files a hook may be using at this moment.
config=$(kube_quick get configmap kubeadm-config --namespace kube-system --output 'jsonpath={.data.ClusterConfiguration}')
printf '%s\n' "$config" | sed -n 's/^kubernetesVersion: v//p' >"$PROVISIONING_BACKUP/version"
object_settings >"$PROVISIONING_BACKUP/settings"

mkdir -p "$PROVISIONING_BACKUP/pki/etcd"
for file in ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key sa.key sa.pub; do
  cp "$KUBERNETES/pki/$file" "$PROVISIONING_BACKUP/pki/$file"
done
encryption=$(encryption_file)
if [ -n "$encryption" ]; then
  cp "$encryption" "$PROVISIONING_BACKUP/encryption.yaml"
fi

pki=$KUBERNETES/pki/etcd
in_etcd_image etcdctl --endpoints https://127.0.0.1:2379 --cacert "$pki/ca.crt" \
  --cert "$pki/healthcheck-client.crt" --key "$pki/healthcheck-client.key" snapshot save "$SNAPSHOT"
