version: 1.0.0
description: Hostname, time zone, packages, and the infra's servers in /etc/hosts
privileged: true
disruptive: false
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
conflicts: [os] # one to a server
# A server's own scripts get these files too, and may use shared/debian.sh.
include: [shared/system, shared/debian.sh, shared/block.sh]
vars:
  set_hostname:
    description: Give the server the hostname that it has in the settings
    type: boolean
    default: true
  timezone:
    description: Such as Europe/Zurich. Empty leaves it alone
    type: string
    pattern: ^([A-Za-z0-9_+-]+(/[A-Za-z0-9_+-]+)*)?$
    patternErrorMessage: a time zone, such as UTC or Europe/Zurich
    default: ''
  packages:
    description: Debian packages to install
    type: array
    items:
      type: string
      pattern: ^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$
      patternErrorMessage: the name of a Debian package
    default: []
  hosts:
    description: Which address of each server goes into /etc/hosts
    type: string
    enum: [private, public, none]
    default: private
  extra_hosts:
    description: More lines for /etc/hosts, as name → IP address
    type: object
    propertyNames:
      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
      patternErrorMessage: a host name
    additionalProperties:
      type: string
      pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)$
      patternErrorMessage: an IP address
    default: {}
outputs:
  software_version: { description: The release of Debian or Ubuntu }
health:
  - command: '[ "$VAR_SET_HOSTNAME" = false ] || getent hosts "$(uname -n)"'
    timeout: 15s
