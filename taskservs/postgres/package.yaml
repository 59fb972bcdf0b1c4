version: 1.0.0
description: A PostgreSQL server, with its roles, databases and who may connect
privileged: true
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
conflicts: [postgres] # one to a server
after: [os, storage, firewall]
# A server's own scripts get these files too, and may use shared/debian.sh.
include: [shared/system, shared/debian.sh, shared/listen.sh, shared/network.sh, shared/volume.sh, shared/backup.sh]
actions:
  revoke: { script: revoke.sh, description: Ends the generated password from before the last rotation }
vars:
  password:
    description: For the superuser `postgres`. Without one, it can log in only on the server itself
    type: string
    secret: true
    default: ''
  listen:
    description: private, public, loopback, all, or an IP address
    type: string
    pattern: ^(private|public|loopback|all|\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)$
    patternErrorMessage: private, public, loopback, all, or an IP address
    default: private
  port: { description: Where it listens, type: integer, minimum: 1024, maximum: 65535, default: 5432 }
  trusted:
    description: More ranges that count as part of the private network
    type: array
    items:
      type: string
      pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/\d{1,3})?$
      patternErrorMessage: an IP address or a range, such as 192.0.2.0/24
    default: []
  roles:
    description: The roles that can log in, by name
    type: object
    propertyNames: &role
      type: string
      pattern: ^(?!pg_|(postgres|public|none)$)[A-Za-z_][A-Za-z0-9_-]{0,62}$
      patternErrorMessage: up to 63 letters, digits, dashes or underscores, and not a name that PostgreSQL has taken
    additionalProperties:
      type: object
      additionalProperties: false
      required: [password]
      properties:
        password: { type: string, minLength: 1, secret: true }
        superuser: { type: boolean }
        createdb: { type: boolean }
        createrole: { type: boolean }
        replication: { type: boolean }
        acts_as:
          <<: *role
          description: Another role, whose rights its sessions have, and which owns what they make
    default: {}
  databases:
    description: The databases, by name
    type: object
    propertyNames: &name
      type: string
      pattern: ^[A-Za-z_][A-Za-z0-9_-]{0,62}$
      patternErrorMessage: up to 63 letters, digits, dashes or underscores
    additionalProperties:
      type: object
      additionalProperties: false
      required: [owner]
      properties:
        owner: *name
    default: {}
  generated:
    description: A database whose owner logs in with a password that is made on the server. The output `url` has it
    type: object
    additionalProperties: false
    dependencies: { rotation: [database] }
    properties:
      database:
        description: The name of the database, and of the role that owns it
        type: string
        pattern: ^(?!pg_|(postgres|public|none|all|replication|template[01])$)[A-Za-z_][A-Za-z0-9_-]{0,49}$
        patternErrorMessage: up to 50 letters, digits, dashes or underscores, and not a name that PostgreSQL has taken
      rotation:
        description: Raise it for a new password. The one before it works until the next time, or the action `revoke`
        type: integer
        minimum: 1
        maximum: 99999999999
    default: {}
  end_sessions:
    description: True lets a generated login be revoked while it has sessions, and ends them
    type: boolean
    default: false
  allow:
    description: Who may connect over the network, always with a password
    type: array
    items:
      type: object
      additionalProperties: false
      required: [from]
      properties:
        from:
          type: string
          pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/\d{1,3})?$
          patternErrorMessage: an IP address or a range, such as 10.0.0.0/24
        database: *name
        role: *name
    default: [{ from: 10.0.0.0/8 }, { from: 172.16.0.0/12 }, { from: 192.168.0.0/16 }, { from: 'fc00::/7' }]
  settings:
    description: More parameters for postgresql.conf
    type: object
    propertyNames:
      pattern: ^(?!(include(_dir|_if_exists)?|(config|hba|external_pid)_file|data_directory|listen_addresses|port|unix_socket_directories)$)[a-z_][a-z0-9_.]*$
      patternErrorMessage: a parameter in small letters, and not one that this taskserv sets itself
    additionalProperties:
      type: string
      pattern: ^[^\r\n]*$
      patternErrorMessage: one line of text
    default: {}
  delete_data:
    description: True makes an uninstall delete all databases
    type: boolean
    default: false
outputs:
  host: { description: The address for clients }
  port: { description: The port for clients }
  url: { description: 'With `generated`: postgres://LOGIN:PASSWORD@HOST:PORT/DATABASE', secret: true }
  login: { description: 'With `generated`: the login in `url`' }
  login_password: { description: 'With `generated`: the password in `url`', secret: true }
  software_version: { description: The version of PostgreSQL }
health:
  - command: pg_isready --host 127.0.0.1 --port "$VAR_PORT"
services:
  postgres: { unit: postgresql, port: '${{ vars.port }}' }
backup:
  stream: dump.sql
  save: backup/save.sh
  restore: backup/restore.sh
  verify: backup/verify.sh
  identity: backup/identity.sh
