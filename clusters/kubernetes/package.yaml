version: 1.1.0
description: Kubernetes, made with kubeadm on containerd
privileged: true
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
roles: [control-plane, worker]
requires: { containerd: ^1.0.0 }
# Docker drops forwarded packets that are not its own, and so those between pods.
conflicts: [forward-filter]
# A server's own scripts get these files too, and may use shared/debian.sh.
include:
  [
    shared/system,
    shared/debian.sh,
    shared/download.sh,
    shared/retry.sh,
    shared/network.sh,
    shared/volume.sh,
    shared/backup.sh,
  ]
timeout: 30m
vars:
  version:
    type: string
    pattern: '^1\.(3[3-9]|[4-9][0-9])\.(0|[1-9][0-9]*)$'
    default: 1.34.3
    description: The Kubernetes version, from 1.33.0. Raising it upgrades the cluster
  node_address:
    enum: [private, public]
    default: private
    description: The address on which the nodes listen and talk to each other. Fixed once installed
  public_api:
    type: boolean
    default: false
    description: True opens the API on port 7443 of all addresses of the control-plane nodes
  external_endpoint:
    type: string
    pattern: '^(https://[A-Za-z0-9.-]+(:[0-9]+)?)?$'
    default: ''
    description: The URL of a TCP load balancer or DNS name of yours in front of the API, for clients outside the cluster
  network:
    enum: [flannel, vxlan, none]
    default: flannel
    description: The pod network. Fixed once installed
  pod_range:
    type: string
    pattern: '^((25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])\.){3}0/([89]|1[0-9]|2[0-2])$'
    default: 10.244.0.0/16
    description: From /8 to /22; each node gets a /24. Fixed once installed
  service_range:
    type: string
    pattern: '^((25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])\.){3}0/(1[2-9]|2[0-4])$'
    default: 10.96.0.0/16
    description: From /12 to /24. Fixed once installed
  public_node_ports:
    type: boolean
    default: false
    description: True opens NodePort Services on all addresses. Fixed once installed
  trusted:
    description: More ranges that count as part of the private network
    type: array
    items:
      type: string
      pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/\d{1,3})?$
      patternErrorMessage: an IP address or a range, such as 192.0.2.0/24
    default: []
  control_plane_workloads:
    enum: [auto, always, never]
    default: auto
    description: Whether ordinary pods are put on control-plane nodes. `auto` allows it while there is no worker
  drain_timeout_seconds:
    type: integer
    minimum: 1
    default: 300
    description: How long pods may take to leave a node
  kubelet_config:
    type: object
    default: {}
    description: Fields of a KubeletConfiguration, such as maxPods
  kubelet_args:
    type: object
    propertyNames: &flag { pattern: '^[a-z][a-z0-9-]*$', patternErrorMessage: "a flag's name, without its dashes" }
    additionalProperties: { type: string }
    default: {}
    description: Further flags of kubelet, as name → value
  api_server_args:
    type: object
    propertyNames: *flag
    additionalProperties: { type: string }
    default: {}
    description: Further flags of the API server, as name → value
  api_server_files:
    type: object
    roles: [control-plane]
    propertyNames: { pattern: '^\w[\w.-]*$', patternErrorMessage: the name of a file }
    additionalProperties: { type: string }
    default: {}
    description: Files that those flags name, as name → text. The API server finds them in /etc/kubernetes/pki/files
  nodes:
    type: array
    items:
      type: object
      additionalProperties: false
      properties:
        servers: { type: array, items: { type: string, pattern: '^[\w.*?-]+$' } }
        server_labels: { type: object, additionalProperties: { type: string } }
        labels:
          type: object
          propertyNames:
            pattern: '^([a-z0-9.-]+/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$'
            patternErrorMessage: a Kubernetes label, such as disk or example.com/disk
          additionalProperties: { type: string, pattern: '^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$' }
        taints:
          type: array
          items:
            type: string
            pattern: '^([a-z0-9.-]+/)?[A-Za-z0-9][\w.-]*(=[A-Za-z0-9][\w.-]*)?:(NoSchedule|PreferNoSchedule|NoExecute)$'
            patternErrorMessage: a taint, such as gpu=true:NoSchedule
    default: []
    description: The labels and taints of the nodes that `servers` and `server_labels` choose
  local_storage:
    enum: [auto, true, false]
    default: auto
    description: Whether claims get folders on the nodes, by the default class node-local. With `auto`, new clusters have it
  cloud_controller:
    type: boolean
    default: false
    description: True has the nodes wait for a cloud controller manager, and gives each its provider id. Fixed once installed
  provider_id:
    type: string
    pattern: '^[\w:/.-]*$'
    default: ''
    description: With `cloud_controller`, the node's provider id. Default is the one that its cloud's controller expects
  corefile:
    type: string
    default: ''
    description: Replaces the configuration of CoreDNS
  download_url:
    type: string
    pattern: '^(https?://|file:///|/)'
    default: https://dl.k8s.io/release
    description: A URL, or a folder on the server, that holds vVERSION/bin/linux/ARCH/PROGRAM
  cni_download_url:
    type: string
    pattern: '^(https?://|file:///|/)'
    default: https://github.com/containernetworking/plugins/releases/download
    description: The same for vVERSION/cni-plugins-linux-ARCH-vVERSION.tgz
  cni_version:
    type: string
    pattern: '^[0-9]+\.[0-9]+\.[0-9]+$'
    default: 1.8.0
    description: The version of the standard CNI plugins
  checksums:
    type: object
    propertyNames: { pattern: '^[A-Za-z0-9_][A-Za-z0-9_./+-]*$' }
    additionalProperties: { type: string, pattern: '^[0-9a-f]{64}$' }
    default: {}
    description: Path below a download URL → SHA-256. These come before the built-in ones
  image_archives:
    type: array
    items:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: { type: string, pattern: '^[A-Za-z0-9_][A-Za-z0-9_./+-]*$' }
        role: { enum: [control-plane, worker] }
    default: []
    description: Image archives below `download_url` to load, on all nodes or on those of one role. Each needs a checksum
  image_repository:
    type: string
    pattern: '^[a-z0-9][a-z0-9_.:/-]*$'
    default: registry.k8s.io
    description: Where the images of Kubernetes come from. A change counts at the next upgrade
  pull_images:
    type: boolean
    default: true
    description: False keeps kubeadm from pulling; its images must then be in `image_archives`
  etcd_image_tag:
    type: string
    pattern: '^[A-Za-z0-9_.-]*$'
    default: ''
    description: In place of kubeadm's choice. A change counts at the next upgrade
  coredns_image_tag:
    type: string
    pattern: '^[A-Za-z0-9_.-]*$'
    default: ''
    description: In place of kubeadm's choice. A change counts at the next upgrade
  flannel_repository:
    type: string
    pattern: '^[a-z0-9][a-z0-9_.:/-]*$'
    default: ghcr.io/flannel-io
    description: Where the images of Flannel come from
  delete_data:
    type: boolean
    default: false
    description: True makes an uninstall delete etcd's data, the cluster's keys and the local volumes
outputs:
  software_version: { description: The version of Kubernetes }
  endpoint: { description: '`external_endpoint`, or else the URL at which every node reaches the API' }
  kubeconfig: { secret: true, description: "An administrator's kubeconfig that works on any node" }
hooks: { prefetch: prefetch.sh, drain: drain.sh, undrain: undrain.sh }
actions:
  kubeconfig: { script: kubeconfig.sh, description: Bring back an administrator's kubeconfig }
  update-flannel:
    script: update-flannel.sh
    description: Give Flannel the changes that an install holds back, which restarts its pods
backup:
  roles: [control-plane]
  save: backup/save.sh
  verify: backup/verify.sh
  before_restore: backup/before-restore.sh
  restore: backup/restore.sh
health:
  - { command: sh ./lib/health.sh, timeout: 5m, interval: 300ms }
services:
  kubelet: { unit: kubelet.service, port: 10250 }
  kubernetes-balancer: { unit: kubernetes-balancer.service, port: 7443 }
