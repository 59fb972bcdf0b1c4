version: 1.0.0
description: Docker Engine from the distribution, with rotated logs and filtered ports
privileged: true
# Containers outlive a restart of the daemon, but their published ports are away for a moment.
disruptive: true
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
conflicts: [docker] # one to a server
provides: [container-runtime, forward-filter]
after: [os, storage, firewall, containerd]
include: [shared/system, shared/docker-mark.sh, shared/network.sh, shared/volume.sh]
vars:
  log_max_size:
    description: The size at which a container's log is rotated
    type: string
    pattern: ^[1-9]\d{0,8}[kmg]$
    patternErrorMessage: a size in k, m or g, such as 10m
    default: 10m
  log_max_files:
    description: How many log files each container keeps
    type: integer
    minimum: 1
    maximum: 1000
    default: 3
  registries:
    description: Registry → the `username` and `password` to log in with
    type: object
    propertyNames: &registry
      type: string
      pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?$
      patternErrorMessage: HOST or HOST:PORT, such as registry.example.com:5000
    additionalProperties:
      type: object
      additionalProperties: false
      required: [username, password]
      properties:
        username: { type: string, pattern: '^[^:\r\n]+$', patternErrorMessage: one line of text with no colon }
        password: { type: string, minLength: 1, secret: true }
    default: {}
  registry_mirrors:
    description: The URLs to try before Docker Hub
    type: array
    items:
      type: string
      pattern: ^https?://[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d{1,5})?/?$
      patternErrorMessage: a URL with no path or login, such as https://cache.example.com
    default: []
  insecure_registries:
    description: Registries that may be reached without TLS, as HOST:PORT
    type: array
    items: *registry
    default: []
  address_range:
    description: Where containers get their addresses. Each of Docker's networks takes a /24 of it
    type: string
    pattern: ^((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){3}0/([89]|1\d|2[0-3])$
    patternErrorMessage: an IPv4 range from /8 to /23, such as 172.17.0.0/16
    default: 172.17.0.0/16
  trusted:
    description: More ranges that count as part of the private network
    type: array
    items:
      type: string
      pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/\d{1,3})?$
      patternErrorMessage: an IP address or a range, such as 192.0.2.0/24
    default: []
  settings:
    description: More keys for daemon.json
    type: object
    properties:
      log-opts: { type: object, additionalProperties: { type: string } }
    default: {}
  delete_data:
    description: True makes an uninstall delete the images, containers and volumes
    type: boolean
    default: false
outputs:
  software_version: { description: The version of Docker }
  address_range: { description: Where containers get their addresses }
health:
  # Asking a stopped Docker would start it, through its socket.
  - command: systemctl is-active docker && timeout 10 docker version
services:
  docker: { unit: docker.service }
