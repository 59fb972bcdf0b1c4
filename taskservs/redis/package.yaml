version: 1.0.0
description: A Redis server that asks for a password and keeps its data on disk
privileged: true
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
conflicts: [redis] # one to a server
after: [os, storage, firewall]
# A server's own scripts get these files too, and may use shared/debian.sh.
include:
  [
    shared/system,
    shared/debian.sh,
    shared/block.sh,
    shared/listen.sh,
    shared/network.sh,
    shared/volume.sh,
    shared/backup.sh,
  ]
vars:
  password:
    description: What clients log in with, usually from a reference to a secret
    type: string
    minLength: 1
    secret: true
    examples: [only-for-a-test]
  listen:
    description: private, public, loopback, all, or an IP address
    type: string
    pattern: ^(private|public|loopback|all|\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)$
    patternErrorMessage: private, public, loopback, all, or an IP address
    default: private
  port: { description: Where it listens, type: integer, minimum: 1024, maximum: 65535, default: 6379 }
  trusted:
    description: More ranges that count as part of the private network
    type: array
    items:
      type: string
      pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/\d{1,3})?$
      patternErrorMessage: an IP address or a range, such as 192.0.2.0/24
    default: []
  settings:
    description: More lines for redis.conf, as directive → arguments
    type: object
    propertyNames:
      pattern: ^(?!(appendonly|appendfilename|appenddirname|bind|daemonize|dir|port|requirepass|supervised)$)[a-z][a-z0-9-]*$
      patternErrorMessage: a Redis directive, and not one that this taskserv sets itself
    additionalProperties:
      type: string
      pattern: ^[^\r\n]+$
      patternErrorMessage: one line of text
    default: {}
  delete_data:
    description: True makes an uninstall delete the data
    type: boolean
    default: false
outputs:
  host: { description: The address for clients }
  port: { description: The port for clients }
  software_version: { description: The version of Redis }
health:
  - command: |
      # Redis answers
      reply=$(REDISCLI_AUTH=$VAR_PASSWORD timeout 5 redis-cli -p "$VAR_PORT" ping)
      echo "$reply"
      [ "$reply" = PONG ]
    timeout: 5m
services:
  redis: { unit: redis-server, port: '${{ vars.port }}' }
backup: { save: backup/save.sh, restore: backup/restore.sh, verify: backup/verify.sh, identity: backup/identity.sh }
