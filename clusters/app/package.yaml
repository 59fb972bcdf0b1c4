version: 1.0.0
description: Your app from a container image, with HTTPS, released without a dropped request
privileged: true
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
roles: [web, worker]
requires: { docker: ^1.0.0 }
after: [os, storage, firewall]
include: [shared/system, shared/retry.sh, shared/volume.sh, shared/backup.sh, shared/https, shared/app]
timeout: 1h
disruptive: false
on_failure: rollback
hooks: { before_rollout: before-rollout.sh, drain: drain.sh }
actions:
  exec: { script: exec.sh, description: "Runs --var run='COMMAND' in the app's environment" }
vars:
  image:
    description: The image in a registry, with a tag or a digest
    type: string
    pattern: ^(([A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?)?$
    patternErrorMessage: an image such as registry.example.com/shop:1.4.2
    default: ''
    examples: [docker.io/nginxinc/nginx-unprivileged:stable-alpine]
  archive: { description: 'A file from "docker save", in place of `image`', type: string, upload: true, default: '' }
  registry_username: { description: The login at the registry of `image`, type: string, default: '' }
  registry_password: { description: Its password or token, type: string, secret: true, default: '' }
  port:
    { description: Where the app listens in its container, type: integer, minimum: 1, maximum: 65535, default: 8080 }
  volumes:
    description: What outlasts a release, as NAME:PATH or FOLDER:PATH, with :ro for read-only
    type: array
    items:
      type: string
      pattern: ^([A-Za-z0-9][\w-]*|(/[\w.+-]+)+):(/[\w.+-]+)+(:r[ow])?$
      patternErrorMessage: NAME:PATH or FOLDER:PATH, such as uploads:/app/uploads
    default: []
  options: { description: More arguments for "docker run", type: array, items: { type: string }, default: [] }
  command: &command
    description: What runs, as a line for sh or a list of words
    type: [string, array]
    items: { type: string }
    default: ''
  worker_command: { <<: *command, description: What a worker runs. Empty means `command`, examples: [sleep 86400] }
  release_command: { <<: *command, description: 'Runs once for each release, before any server changes' }
  release: { description: 'Any text, such as a build number. A new one makes a new release', type: string, default: '' }
  run: { description: The line of shell that the action `exec` runs, type: string, default: '' }
  env:
    description: The app's environment
    type: object
    propertyNames:
      pattern: ^[A-Za-z_]\w*$
      patternErrorMessage: letters, digits and underscores
    additionalProperties: { type: string, pattern: '^[^\x00]*$', patternErrorMessage: text with no NUL character }
    default: {}
  limits:
    description: The most that one version may use
    type: object
    additionalProperties: false
    properties:
      memory_mb: { type: integer, minimum: 6 }
      cpus: { type: number, minimum: 0.01 }
    default: {}
  health_path:
    description: The app is healthy while this answers with a status below 400
    type: string
    pattern: ^/[\w./~%?=&-]*$
    patternErrorMessage: a URL path that starts with /
    default: /
  start_timeout:
    {
      description: Seconds that a new version has to become healthy,
      type: integer,
      minimum: 1,
      maximum: 900,
      default: 60,
    }
  drain_timeout:
    description: Seconds that the old version has to finish its requests or jobs
    type: integer
    minimum: 0
    maximum: 840
    default: 30
  overlap:
    description: False stops the old version before the new one starts, which interrupts the app
    type: boolean
    default: true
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
  certificate:
    description: Your own certificate chain and its key, as PEM, in place of the authority's
    type: string
    secret: true
    roles: [web]
    default: ''
  delete_data: { description: True makes an uninstall delete the named volumes, type: boolean, default: false }
outputs:
  url: { description: Where the app answers }
  image: { description: 'The image that runs, by its digest' }
health:
  - { command: sh -e lib/check.sh, timeout: '1m${{ vars.start_timeout }}s' }
services:
  app: { unit: 'app-${{ install.name }}' }
backup: { save: backup/save.sh, restore: backup/restore.sh, each_member: true, when: volumes }
