version: 1.0.0
description: containerd and runc from the distribution, set up for Kubernetes
privileged: true
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
conflicts: [containerd] # one to a server
provides: [container-runtime]
after: [os, storage, firewall]
# A server's own scripts get these files too, and may use shared/debian.sh.
include: [shared/system, shared/debian.sh, shared/volume.sh]
vars:
  sandbox_image:
    type: string
    pattern: '^[A-Za-z0-9][A-Za-z0-9_.:/@-]*$'
    default: registry.k8s.io/pause:3.10.1
    description: The image that holds a pod's namespaces
  registry_mirrors:
    type: object
    propertyNames: { pattern: '^[a-z0-9][a-z0-9.-]*(:[0-9]+)?$' }
    additionalProperties:
      type: array
      items: { type: string, pattern: '^https?://[!-~]+$' }
    default: {}
    description: Registry → the URLs to try before it
  delete_data:
    type: boolean
    default: false
    description: True makes an uninstall delete the images and containers
outputs:
  software_version: { description: The version of containerd }
health:
  - command: sh ./health.sh
services:
  containerd: { unit: containerd.service }
