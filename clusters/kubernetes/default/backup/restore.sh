# Puts the unpacked snapshot in place, now that all API servers have stopped. install.sh then starts the node, and
# lib/restored.sh fits the objects to it. The cluster keeps its own authorities, which its workers depend on.
# shellcheck source-path=SCRIPTDIR/..
. ./lib/common.sh
. ./lib/encryption.sh
. ./backup/snapshot.sh

# Has the API server also accept the service-account tokens of the snapshot's cluster, which Secrets hold. New ones are
# signed with this cluster's key, so that staging makes none that production would accept. That key stays the first,
# since kubeadm reads no other.
trust_saved_tokens() {
  awk '{ key = key $0 "\n" } /^-----END/ { if (!seen[key]++) printf "%s", key; key = "" }' \
    "$KUBERNETES/pki/sa.pub" "$PROVISIONING_BACKUP/pki/sa.pub" >sa.pub
  put_file_unwatched sa.pub "$KUBERNETES/pki/sa.pub" 600
}

trust_saved_tokens
# The snapshot's keys can read its Secrets. This cluster's own stays the first, and so encrypts what is written.
if [ -e "$PROVISIONING_BACKUP/encryption.yaml" ] && [ -e "$ENCRYPTION" ]; then
  keys_in "$ENCRYPTION" "$PROVISIONING_BACKUP/encryption.yaml" | encryption_config | put_file_unwatched - "$ENCRYPTION" 600
fi
put_file_unwatched "$PROVISIONING_BACKUP/version" "$STATE/restored-version"
for hostname in $PROVISIONING_MEMBERS; do
  node_name "$hostname"
done | put_file_unwatched - "$STATE/restored"

# The old data stays on its own file system, where moving it is one step. It may be the only copy.
if [ -e /var/lib/etcd/member ]; then
  kept=$(mktemp -d "/var/lib/etcd/replaced-$(date -u +%Y%m%dT%H%M%SZ)-XXX")
  mv /var/lib/etcd/member "$kept/"
  echo "Moved etcd's data to $kept"
fi
mv "$UNPACKED/member" /var/lib/etcd/member
rmdir "$UNPACKED"
