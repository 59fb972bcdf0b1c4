#!/bin/sh
# The storage class node-local: gives each claim that the scheduler puts on this node a folder, and deletes that after
# the claim. systemd starts it again whenever the watch ends.
set -eu

VOLUMES=/var/lib/kubernetes-volumes
PROVISIONER=provisioning/node-local

kube() {
  /usr/local/bin/kubectl --kubeconfig /etc/kubernetes/kubelet.conf --cache-dir "$CACHE_DIRECTORY" "$@"
}

# make_volume UID NAMESPACE NAME SIZE ACCESS_MODES
make_volume() {
  # Pods of any user can write to it. The folder above keeps this server's users out.
  mkdir -p "$VOLUMES/pvc-$1"
  chmod 777 "$VOLUMES/pvc-$1"
  cat >"$CACHE_DIRECTORY/volume.yaml" <<END
apiVersion: v1
kind: PersistentVolume
metadata:
  name: pvc-$1
  labels: { provisioning/node: "$NODE", provisioning/disk: $disk }
  annotations: { pv.kubernetes.io/provisioned-by: $PROVISIONER }
spec:
  storageClassName: node-local
  claimRef: { apiVersion: v1, kind: PersistentVolumeClaim, uid: "$1", namespace: "$2", name: "$3" }
  capacity: { storage: "$4" }
  accessModes: $5
  persistentVolumeReclaimPolicy: Delete
  local: { path: $VOLUMES/pvc-$1 }
  nodeAffinity:
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key: kubernetes.io/hostname, operator: In, values: ["$NODE"] }] }] }
END
  # After any other failure this service starts again, and so sees the claim again.
  if ! said=$(kube create --request-timeout 15s --validate=false --filename "$CACHE_DIRECTORY/volume.yaml" 2>&1 </dev/null); then
    echo "$said" | grep -q AlreadyExists || { echo "$said" >&2 && kill 0; }
  fi
}

delete_released_volumes() {
  kube get persistentvolumes --request-timeout 15s --selector "provisioning/node=$NODE" --output \
    'jsonpath={range .items[*]}{.status.phase} {.spec.persistentVolumeReclaimPolicy} {.metadata.name}{"\n"}{end}' |
    sed -n 's/^Released Delete \(pvc-[0-9a-f-]*\)$/\1/p' | while read -r name; do
    rm -rf "${VOLUMES:?}/$name"
    kube delete persistentvolume "$name" --request-timeout 15s --wait=false --ignore-not-found
  done
}

mkdir -p "$VOLUMES"
chmod 700 "$VOLUMES"
# evict.sh lets a node go only if its volumes are on a disk that outlives it.
disk=server
if mountpoint -q "$VOLUMES"; then
  disk=volume
fi
delete_released_volumes

claim=.object.spec
fields='{.type};{.object.metadata.annotations.volume\.kubernetes\.io/selected-node}'
fields="$fields;{$claim.storageClassName} {$claim.volumeMode}{$claim.dataSourceRef.name}{$claim.volumeName}"
fields="$fields;{.object.metadata.uid};{.object.metadata.namespace};{.object.metadata.name}"
fields="$fields;{$claim.resources.requests.storage};{$claim.accessModes}"
kube get persistentvolumeclaims --all-namespaces --watch --output-watch-events --output "jsonpath=$fields"'{"\n"}' |
  while IFS=';' read -r event chosen wish uid namespace name size modes; do
    if [ "$chosen" != "$NODE" ]; then
      continue
    elif [ "$event" = DELETED ]; then
      # Kubernetes releases the volume just after its claim has gone.
      sleep 2
      delete_released_volumes </dev/null
    # A claim that has a volume is left alone, as is one for a device or for a copy of other data.
    elif [ "$wish" = 'node-local Filesystem' ]; then
      make_volume "$uid" "$namespace" "$name" "$size" "$modes"
    fi
  done
