version: 1.0.0
description: HAProxy, balancing HTTP or TCP over the servers that you list
privileged: true
disruptive: false
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
conflicts: [haproxy] # one to a server
after: [os, firewall]
# A server's own scripts get these files too, and may use shared/debian.sh.
include: [shared/system, shared/debian.sh, shared/retry.sh, shared/proxy.sh, shared/haproxy.sh, shared/network.sh]
max_unavailable: 1
timeout: 15m
vars:
  proxies:
    type: object
    default: {}
    description: What to balance, by name
    examples: [{ login: { port: 2222, mode: tcp, servers: ['127.0.0.1:22'] } }]
    propertyNames: { pattern: '^[\w.-]+$' }
    additionalProperties:
      type: object
      additionalProperties: false
      required: [port, servers]
      properties:
        port: { type: integer, minimum: 1, maximum: 65535, description: The port to listen on }
        listen:
          type: string
          pattern: ^(private|public|loopback|all|[\d.]+|[\da-fA-F]*:[\da-fA-F:.]+)$
          patternErrorMessage: must be private, public, loopback, all or an IP address
          description: 'Where to listen. Default: private'
        mode: { type: string, enum: [http, tcp], description: 'Default: http' }
        servers:
          type: array
          uniqueItems: true
          items:
            type: string
            pattern: ^([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}$
            patternErrorMessage: must be HOST:PORT
        balance: { type: string, enum: [roundrobin, leastconn, source, first], description: 'Default: roundrobin' }
        health_path:
          type: string
          pattern: ^/[\w./~%?=&-]*$
          patternErrorMessage: must be a URL path that starts with /
          description: 'Checked over HTTP on each server. Default: only the port is checked'
        tls: { type: boolean, description: 'Ends TLS here, with `certificate`. Default: false' }
        timeout_seconds:
          { type: integer, minimum: 1, maximum: 2000000, description: 'The longest silence. Default: 60' }
  trusted:
    description: More ranges that count as part of the private network
    type: array
    items:
      type: string
      pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/\d{1,3})?$
      patternErrorMessage: an IP address or a range, such as 192.0.2.0/24
    default: []
  certificate: { type: string, default: '', secret: true, description: 'A certificate chain and its key, as PEM' }
  max_connections: { type: integer, minimum: 1, default: 4000, description: Connections at one time }
  extra_config: { type: string, default: '', description: Further sections for haproxy.cfg }
outputs:
  software_version: { description: The version of HAProxy }
health:
  - {
      command: 'curl -q -fsS --noproxy "*" --max-time 5 --unix-socket /run/haproxy/status.sock http://localhost/config',
    }
services:
  haproxy: { unit: haproxy }
