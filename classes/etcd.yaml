version: 1.0.0
description: An etcd cluster with mutual TLS
private_network: true

variables:
  region:
    type: string
    default: null
    immutable: true
    description: Where the servers are. The zone follows from it
  credentials:
    type: string
    default: null
    immutable: true
    description: The account under `providers` that pays for the servers, if not that of `defaults_servers`
  ssh_keys:
    type: array
    items: { type: string }
    default: null
    description: Public keys that are let in, besides your own
  plan: { type: string, default: null, description: The size of a member }
  image: { type: string, default: null, description: Debian or Ubuntu for a member }
  root_size_gb: { type: integer, minimum: 10, default: null, description: The root disk of a member }
  quota_mb: { type: integer, minimum: 1, default: 2048, description: The size at which the database refuses writes }

clusters:
  etcd:
    version: ^1.0.0
    vars: { quota_mb: '${{ vars.quota_mb }}' }

pools:
  member:
    description: An odd number, since they vote
    replicas: { enum: [1, 3, 5, 7], default: 3 }
    server:
      provider: ${{ vars.credentials }}
      plan: ${{ vars.plan }}
      image: ${{ vars.image }}
      root_size_gb: ${{ vars.root_size_gb }}
      ssh_keys: ${{ vars.ssh_keys }}
      labels: { topology: '${{ topology.name }}', pool: '${{ pool.name }}' }
      clusters: [etcd]

providers:
  aws:
    variables:
      region:
        pattern: ^[a-z]{2,4}(-[a-z]+)+-\d+$
        patternErrorMessage: a region of AWS, such as eu-west-1
        default: eu-west-1
    defaults: { zone: '${{ vars.region }}a', plan: t3.small, image: debian-12, root_size_gb: 20 }
  cloudscale:
    variables:
      region: { enum: [lpg, rma], default: lpg }
    defaults: { zone: '${{ vars.region }}1', plan: flex-4-2, image: debian-12, root_size_gb: 20 }
  hetzner:
    variables:
      region: { enum: [fsn1, nbg1, hel1, ash, hil, sin], default: fsn1 }
    defaults: { zone: '${{ vars.region }}', plan: cx23, image: debian-12 }
  upcloud:
    variables:
      region:
        pattern: ^[a-z]{2}-[a-z]{3}\d+$
        patternErrorMessage: a zone of UpCloud, such as de-fra1
        default: de-fra1
    defaults: { zone: '${{ vars.region }}', plan: 2xCPU-4GB, image: debian-12 }

# What `init --class` writes into new settings. Live servers depend on the defaults above, so newer choices go here.
init:
  variables:
    aws:
      plan: t3.small
      image: debian-13
    cloudscale:
      plan: flex-4-2
      image: debian-13
    hetzner:
      region: hel1
      plan: cpx22
      image: debian-13
    upcloud:
      plan: 2xCPU-4GB
      image: debian-13
