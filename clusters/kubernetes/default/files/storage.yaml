# The storage class node-local, whose volumes each node makes for itself with volumes.sh.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: provisioning-node-local }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [''], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE, DELETE] }
  matchConditions:
    - { name: by-a-node, expression: "'system:nodes' in request.userInfo.groups" }
  variables:
    - { name: spec, expression: "(request.operation == 'DELETE' ? oldObject : object).spec" }
  validations:
    - message: A node may make and delete only its own volumes of the class node-local
      expression: >-
        variables.spec.storageClassName == 'node-local' &&
        variables.spec.claimRef.uid.matches('^[0-9a-f-]+$') &&
        variables.spec.local.path == '/var/lib/kubernetes-volumes/pvc-' + variables.spec.claimRef.uid &&
        variables.spec.nodeAffinity.required.nodeSelectorTerms.all(term, term.matchExpressions.exists(each,
          each.key == 'kubernetes.io/hostname' && each.operator == 'In' &&
          each.values.all(node, 'system:node:' + node == request.userInfo.username)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: provisioning-node-local }
spec: { policyName: provisioning-node-local, validationActions: [Deny] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: 'provisioning:node-local' }
rules:
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch] }
  - { apiGroups: [''], resources: [persistentvolumes], verbs: [list, create, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: 'provisioning:node-local' }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'provisioning:node-local' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:nodes' }
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: node-local
  annotations: { storageclass.kubernetes.io/is-default-class: 'true' }
provisioner: provisioning/node-local
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
