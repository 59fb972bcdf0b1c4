version: 1.0.0
description: Saves other packages' data with restic. The key `backups` of the settings adds it, and fills in its variables
include: [shared/system, shared/backup.sh]
disruptive: false
max_unavailable: 100%
# Two servers that made the repository at once would each give it a different key.
hooks: { before_rollout: prepare.sh }
vars:
  repository: { description: Any restic repository, type: string, minLength: 1 }
  password: { description: What it is encrypted with, type: string, minLength: 1, secret: true }
  env:
    description: More variables for restic
    type: object
    propertyNames: { pattern: '^[A-Za-z_]\w*$' }
    additionalProperties: { type: string, secret: true }
    default: {}
  schedule: { description: A systemd calendar expression, type: string, default: daily }
  keep: { description: How many snapshots to keep of each period, type: object, default: {} }
  max_age: { description: Seconds. 0 has it follow from the schedule, type: integer, default: 0 }
  ping:
    description: A URL to request after each success
    type: string
    secret: true
    pattern: '^(https?://[!#-\[\]-~]+)?$'
    patternErrorMessage: a URL that starts with http:// or https://
    default: ''
  scratch: { description: A folder for copies while they are saved or restored, type: string, default: '' }
  jobs: { description: What this server saves, type: array }
  series: { description: The tags of all that the infra saves, type: array }
  has_timer: { description: False on the operator's own machine, type: boolean }
