version: 1.0.0
description: Docker Engine from the distribution, with rotated logs
privileged: true
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
provides: [container-runtime]
after: [os, storage, firewall, containerd]
include: [shared/system, shared/volume.sh]
vars:
  insecure_registries:
    description: Registries that are reached without TLS, as HOST:PORT
    type: array
    items: { type: string }
    default: []
outputs:
  software_version: { description: The version of Docker }
health:
  - command: docker version
services:
  docker: { unit: docker.service }
