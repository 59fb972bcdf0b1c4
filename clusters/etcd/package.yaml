version: 1.0.0
description: An etcd cluster with mutual TLS, which grows, shrinks and restores backups
privileged: true
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
after: [os, storage, firewall]
# A server's own scripts get these files too, and may use shared/debian.sh.
include: [shared/system, shared/debian.sh, shared/retry.sh, shared/network.sh, shared/volume.sh, shared/backup.sh]
timeout: 15m
vars:
  network:
    type: string
    enum: [private, public]
    default: private
    description: The address at which members and clients reach a member
  client_port: { type: integer, minimum: 1024, maximum: 65535, default: 2379, description: The port for clients }
  peer_port: { type: integer, minimum: 1024, maximum: 65535, default: 2380, description: The port for other members }
  trusted:
    description: More ranges that count as part of the private network
    type: array
    items:
      type: string
      pattern: ^(\d{1,3}(\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/\d{1,3})?$
      patternErrorMessage: an IP address or a range, such as 192.0.2.0/24
    default: []
  data_dir:
    type: string
    pattern: ^(/[\w-][\w.-]*){2,}$
    patternErrorMessage: must be an absolute path, at least two folders deep, of letters, digits, dots, dashes and underscores
    default: /var/lib/etcd
    description: Holds the data and the keys
  snapshot_count:
    type: integer
    minimum: 1
    default: 100000
    description: Transactions between two snapshots of the log
  quota_mb: { type: integer, minimum: 1, default: 2048, description: The size at which the database refuses writes }
  history_hours:
    type: integer
    minimum: 0
    default: 24
    description: How long old revisions are kept. 0 keeps them all
  heartbeat_ms: { type: integer, minimum: 10, maximum: 10000, default: 100, description: The leader's heartbeat }
  election_timeout_ms:
    type: integer
    minimum: 50
    maximum: 50000
    default: 1000
    description: The silence after which a member calls an election. At least five heartbeats
  delete_data: { type: boolean, default: false, description: Uninstalling also deletes the data and the keys }
outputs:
  endpoints: { description: "The members' client URLs, separated by commas" }
  ca_certificate: { description: The PEM certificate that clients must trust }
  software_version: { description: The version of etcd }
actions:
  backup: { script: backup.sh, description: Bring back a snapshot of the data }
  restore: { script: restore.sh, description: Replace the data with the snapshot in --file. Run it with --all }
  sign: { script: sign.sh, description: Bring back a client certificate for the request in --file }
backup:
  save: backup/save.sh
  verify: backup/verify.sh
  before_restore: backup/before-restore.sh
  restore: backup/restore.sh
health:
  - { command: . /etc/etcd/client.env && etcdctl endpoint health, timeout: 2m }
services:
  etcd: { unit: etcd, port: '${{ vars.client_port }}' }
