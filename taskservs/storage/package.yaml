version: 1.0.0
description: Formats the server's empty volumes, mounts them, and grows them
privileged: true
disruptive: false
platforms: [debian*, ubuntu-*, like-debian, like-ubuntu]
conflicts: [storage] # one to a server
# A server's own scripts get these files too, and may use shared/debian.sh.
include: [shared/system, shared/debian.sh, shared/block.sh]
vars:
  disks:
    description: Disks that no provider attached, such as those of a static server
    type: array
    items:
      type: object
      additionalProperties: false
      required: [device, mount_path]
      properties:
        device:
          type: string
          pattern: ^/dev/[A-Za-z0-9._:+@/-]+$
          patternErrorMessage: a path under /dev
        mount_path:
          type: string
          pattern: ^/[A-Za-z0-9._:+@/-]+$
          patternErrorMessage: 'an absolute path of letters, digits and . _ : + @ -'
        filesystem: { type: string, enum: [ext4, xfs] }
        size_gb:
          { description: 'In GiB. Raise it with the disk, to have the file system grown', type: integer, minimum: 1 }
    default: []
  assume_empty:
    description: Mount paths whose disks may be formatted although they do not read as zeros. One with a signature never is
    type: array
    items: { type: string }
    default: []
health:
  - command: sh ./health.sh
    timeout: 10s
services:
  storage: { unit: provisioning-storage }
