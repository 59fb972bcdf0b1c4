version: 1.0.0
description: nginx backends behind HAProxy, changed one at a time without a dropped request
privileged: true
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
roles: [backend, balancer]
after: [os, storage, firewall]
conflicts: [haproxy]
# A server's own scripts get these files too, and may use shared/debian.sh.
include:
  [
    shared/system,
    shared/debian.sh,
    shared/retry.sh,
    shared/proxy.sh,
    shared/haproxy.sh,
    shared/network.sh,
    shared/volume.sh,
    shared/https,
  ]
timeout: 15m
disruptive: false
hooks: { drain: drain.sh, undrain: undrain.sh }
vars:
  port: { type: integer, minimum: 1, maximum: 65535, default: 80, description: Where the balancers listen }
  listen:
    type: string
    pattern: ^(private|public|loopback|all|[\d.]+|[\da-fA-F]*:[\da-fA-F:.]+)$
    patternErrorMessage: must be private, public, loopback, all or an IP address
    default: private
    description: The address on which the balancers listen
  certificate:
    type: string
    default: ''
    secret: true
    roles: [balancer]
    description: A certificate chain and its key, as PEM. With one, the balancers speak HTTPS
  domains:
    description: The names under which it is served, over HTTPS
    type: array
    items:
      type: string
      maxLength: 253
      pattern: ^(\*\.)?([\p{L}\p{N}][\p{L}\p{M}\p{N}-]{0,62}\.)+\p{L}[\p{L}\p{M}\p{N}-]{0,62}\.?$
      patternErrorMessage: a domain name such as shop.example.com, with no https:// and no port
    default: []
  acme_directory:
    description: The certificate authority
    type: string
    pattern: ^https://[!-~]+$
    patternErrorMessage: a URL that starts with https://
    default: https://acme-v02.api.letsencrypt.org/directory
  acme_email:
    description: The contact that the authority gets. Empty means hostmaster@DOMAIN
    type: string
    pattern: ^([\w.+-]+@[\w.-]+)?$
    patternErrorMessage: an email address
    default: ''
  acme_trust:
    description: The root certificate, as PEM, with which to reach an authority of your own
    type: string
    pattern: ^$|-----BEGIN CERTIFICATE-----
    patternErrorMessage: the text of a PEM certificate, not a path
    default: ''
  max_connections: { type: integer, minimum: 1, default: 4000, description: Connections to one balancer at one time }
  network:
    type: string
    enum: [private, public]
    default: private
    description: The address at which the balancers reach a backend
  backend_port: { type: integer, minimum: 1, maximum: 65535, default: 8080, description: Where the backends listen }
  trusted:
    description: More ranges that count as part of the private network
    type: array
    items:
      type: string
      pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/\d{1,3})?$
      patternErrorMessage: an IP address or a range, such as 192.0.2.0/24
    default: []
  health_path:
    type: string
    pattern: ^/[\w./~%?=&-]*$
    patternErrorMessage: must be a URL path that starts with /
    default: /
    description: A backend gets requests while this answers with a status below 400
  drain_timeout:
    type: integer
    minimum: 0
    maximum: 840
    default: 30
    description: How many seconds a draining backend waits for its requests to end
  files:
    type: object
    default: {}
    description: The site's text files, by path
    propertyNames: { pattern: '^(\.?[\w-][\w.-]*/)*\.?[\w-][\w.-]*$' }
    additionalProperties: { type: string }
  root:
    type: string
    pattern: ^(/[\w.-]+)*$
    patternErrorMessage: must be an absolute path of letters, digits, dots, dashes and underscores
    default: ''
    description: A folder of your own to serve, instead of `files`
  proxy_pass:
    type: string
    pattern: ^(https?://[\w.:\[\]/-]+)?$
    patternErrorMessage: must be a URL such as http://127.0.0.1:3000
    default: ''
    description: An application that gets every request, instead of `files`
  extra_config: { type: string, default: '', description: Further directives for nginx's `server` block }
  delete_data: { type: boolean, default: false, description: Uninstalling also deletes the site made from `files` }
outputs:
  url: { description: Where the first balancer answers }
  software_version: { description: 'The version of nginx, or on a balancer of HAProxy' }
health:
  - { command: sh -e lib/check.sh }
services:
  nginx: { unit: nginx, port: '${{ vars.backend_port }}', roles: [backend] }
  haproxy: { unit: haproxy, port: '${{ vars.port }}', roles: [balancer] }
