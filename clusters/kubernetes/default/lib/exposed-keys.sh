#!/bin/sh
# Prints the keys and kubeconfig files of this node that someone other than root can use.
set -eu

cd /etc/kubernetes
for file in pki/*.key pki/etcd/*.key pki/encryption.yaml admin.conf super-admin.conf kubelet.conf controller-manager.conf scheduler.conf \
  /var/lib/kubelet/pki/*.key /var/lib/kubelet/pki/*.pem; do
  if [ -f "$file" ]; then
    find "$(realpath "$file")" \( -perm /077 -o ! -user root \)
  fi
done
