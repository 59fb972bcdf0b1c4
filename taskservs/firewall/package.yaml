version: 1.0.0
description: An nftables firewall for incoming traffic, which keeps SSH open
privileged: true
disruptive: false
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
conflicts: [firewall] # one to a server
provides: [packet-filter]
# A server's own scripts get these files too, and may use shared/debian.sh.
include: [shared/system, shared/debian.sh, shared/login.sh, shared/docker-mark.sh]
vars:
  allow:
    description: What may come in, besides SSH and ping
    type: array
    items:
      type: object
      additionalProperties: false
      minProperties: 1
      properties:
        port:
          description: A port or a range. Left out, all of them
          type: [string, integer]
          minimum: 1
          maximum: 65535
          pattern: ^[1-9]\d{0,4}(-[1-9]\d{0,4})?$
          patternErrorMessage: a port or a range, such as 443 or 60000-61000
        protocol: { type: string, enum: [tcp, udp, icmp] }
        from: &ranges
          type: array
          items:
            type: string
            pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/\d{1,3})?$
            patternErrorMessage: an IP address or a range, such as 192.0.2.0/24
    default: []
  trust_servers:
    description: Let in everything from the infra's servers, and from the containers of the docker taskserv
    type: boolean
    default: true
  trusted:
    <<: *ranges
    description: More ranges from which everything may come in, such as a pod network
    default: []
  ssh_from:
    <<: *ranges
    description: The ranges from which SSH may come in. Empty means anywhere
    default: []
  load_balancers:
    description: The load balancers that may reach these ports. The tool fills this in for those of the settings
    type: array
    items:
      type: object
      additionalProperties: false
      properties:
        from: *ranges
        ports: { type: array, items: { type: integer, minimum: 1, maximum: 65535 } }
    default: []
outputs:
  software_version: { description: The version of nftables }
health:
  - command: systemctl is-active provisioning-firewall && /usr/sbin/nft list chain inet provisioning input
    timeout: 10s
services:
  firewall: { unit: provisioning-firewall }
