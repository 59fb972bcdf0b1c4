version: 1.0.0
description: Accounts, their SSH keys and sudo
privileged: true
disruptive: false
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
conflicts: [users] # one to a server
# A server's own scripts get these files too, and may use shared/debian.sh.
include: [shared/system, shared/debian.sh, shared/login.sh]
vars:
  users:
    description: The accounts, by name
    examples: [{ deploy: { keys: [], sudo: true } }]
    type: object
    propertyNames:
      pattern: ^[a-z_][a-z0-9_.-]{0,31}$
      patternErrorMessage: up to 32 small letters, digits, dots, dashes or underscores, starting with a letter
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        keys:
          description: All the lines of its authorized_keys. Left out, that file is left alone
          type: array
          items:
            type: string
            pattern: ^[^\r\n#][^\r\n]*\r?\n?$
            patternErrorMessage: one public key, on one line
        sudo:
          description: True allows everything without a password. False also takes away the sudo that it came with
          type: boolean
        allow_password:
          description: True keeps a password that is set on the server. Otherwise an account that has none stays so
          type: boolean
        groups:
          description: All its supplementary groups. Left out, they are left alone
          type: array
          items:
            type: string
            pattern: ^[a-z_][a-z0-9_.-]{0,31}$
            patternErrorMessage: the name of a group
        shell:
          type: string
          pattern: ^/[A-Za-z0-9._/-]+$
          patternErrorMessage: an absolute path
        state: { type: string, enum: [present, absent] }
  delete_data:
    description: True also deletes the home folder of an account that is marked absent
    type: boolean
    default: false
health:
  - command: '[ ! -e /etc/sudoers.d/provisioning-users ] || /usr/sbin/visudo -cf /etc/sudoers.d/provisioning-users'
    timeout: 10s
