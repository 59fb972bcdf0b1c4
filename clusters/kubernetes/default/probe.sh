#!/bin/sh
# Exit status 0: this server holds a cluster's data, or is a node of one.
[ -e /var/lib/etcd/member ] || [ -e /etc/kubernetes/pki/ca.key ] || [ -e /etc/kubernetes/kubelet.conf ]
