version: 1.0.0
description: Runs an uploaded Docker Compose project, and waits until it is healthy
privileged: true
disruptive: true
# Debian 12 has only Compose v1, which has reached its end of life.
platforms: [debian-13, ubuntu-24.04]
requires: { docker: ^1.0.0 }
after: [os, storage, firewall]
include: [shared/system, shared/volume.sh, shared/backup.sh]
vars:
  project:
    description: The project's folder, or its one Compose file
    type: string
    minLength: 1
    upload: true
    examples: [example.yaml]
  files:
    description: The Compose files in that folder, in order. Empty means compose.yaml or one of its other names
    type: array
    items:
      type: string
      pattern: ^(?!/)(?!(.*/)?\.\.(/|$))[^\r\n]+$
      patternErrorMessage: a path within the project
    default: []
  profiles:
    description: The Compose profiles to turn on
    type: array
    items: { type: string, pattern: '^[A-Za-z0-9][A-Za-z0-9_.-]*$', patternErrorMessage: the name of a profile }
    default: []
  env:
    description: Name → text, for ${NAME} in the Compose files
    type: object
    propertyNames: { pattern: '^[A-Za-z_][A-Za-z0-9_]*$', patternErrorMessage: the name of an environment variable }
    additionalProperties: { type: string }
    default: {}
  secrets:
    description: Name → text. A service that lists the name under `secrets` finds it in /run/secrets
    type: object
    propertyNames:
      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
      patternErrorMessage: a name of letters, digits, dots, dashes and underscores
    additionalProperties: { type: string, secret: true }
    default: {}
  archive:
    description: A file from `docker save`, or a folder of them, to load first
    type: string
    upload: true
    default: ''
  health_timeout:
    description: How many seconds the services may take to start and become healthy
    type: integer
    minimum: 5
    maximum: 86400
    default: 120
  delete_data:
    description: True makes an uninstall delete the project's volumes, and what its containers wrote in its folder
    type: boolean
    default: false
outputs:
  folder: { description: Where the project is on the server }
  software_version: { description: The version of Compose }
health:
  - command: sh ./health.sh
    timeout: ${{ vars.health_timeout }}s
services:
  compose: { unit: 'provisioning-compose-${{ install.name }}' }
backup: { save: backup/save.sh, restore: backup/restore.sh }
