# A worker has no credentials but kubelet's. With these, it can route to other nodes and drain itself for an upgrade.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: 'provisioning:node' }
rules:
  - { apiGroups: [''], resources: [nodes], verbs: [list, watch] }
  - { apiGroups: [apps], resources: [daemonsets], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: 'provisioning:node' }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'provisioning:node' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:nodes' }
