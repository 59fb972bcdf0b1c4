version: 1.0.0
description: Kubernetes, with a control plane and any number of worker pools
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
  kubernetes_version:
    type: string
    pattern: ^1\.(3[3-9]|[4-9]\d)\.(0|[1-9]\d*)$
    patternErrorMessage: a version from 1.33.0 on, with no v before it
    default: 1.34.3
    description: Raising it upgrades the cluster
  control_plane_plan: { type: string, default: null, description: The size of a control-plane node }
  control_plane_image: { type: string, default: null, description: Debian or Ubuntu for a control-plane node }
  control_plane_root_size_gb:
    { type: integer, minimum: 10, default: null, description: The root disk of a control-plane node }
  worker_plan: { type: string, default: null, description: The size of a worker }
  worker_image: { type: string, default: null, description: Debian or Ubuntu for a worker }
  worker_root_size_gb: { type: integer, minimum: 10, default: null, description: The root disk of a worker }

clusters:
  kubernetes:
    version: ^1.0.0
    vars: { version: '${{ vars.kubernetes_version }}' }

pools:
  control-plane:
    description: The API and etcd. An odd number, since they vote
    replicas: { enum: [1, 3, 5], default: 1 }
    server:
      provider: ${{ vars.credentials }}
      plan: ${{ vars.control_plane_plan }}
      image: ${{ vars.control_plane_image }}
      root_size_gb: ${{ vars.control_plane_root_size_gb }}
      ssh_keys: ${{ vars.ssh_keys }}
      labels: { topology: '${{ topology.name }}', pool: '${{ pool.name }}' }
      clusters: [{ name: kubernetes, role: control-plane }]
  worker:
    description: Nodes for your pods. With none, the control plane runs them
    replicas: { minimum: 0, default: 2 }
    server:
      provider: ${{ vars.credentials }}
      plan: ${{ vars.worker_plan }}
      image: ${{ vars.worker_image }}
      root_size_gb: ${{ vars.worker_root_size_gb }}
      ssh_keys: ${{ vars.ssh_keys }}
      labels: { topology: '${{ topology.name }}', pool: '${{ pool.name }}' }
      clusters: [{ name: kubernetes, role: worker }]

providers:
  aws:
    variables:
      region:
        pattern: ^[a-z]{2,4}(-[a-z]+)+-\d+$
        patternErrorMessage: a region of AWS, such as eu-west-1
        default: eu-west-1
    defaults: { zone: '${{ vars.region }}a', plan: t3.medium, image: debian-12, root_size_gb: 50 }
  cloudscale:
    variables:
      region: { enum: [lpg, rma], default: lpg }
    defaults: { zone: '${{ vars.region }}1', plan: flex-8-4, image: debian-12, root_size_gb: 50 }
  hetzner:
    variables:
      region: { enum: [fsn1, nbg1, hel1, ash, hil, sin], default: fsn1 }
    defaults: { zone: '${{ vars.region }}', plan: cx33, image: debian-12 }
  upcloud:
    variables:
      region:
        pattern: ^[a-z]{2}-[a-z]{3}\d+$
        patternErrorMessage: a zone of UpCloud, such as de-fra1
        default: de-fra1
    defaults: { zone: '${{ vars.region }}', plan: 2xCPU-4GB, image: debian-12 }

# What `init --class` writes into new settings. Live servers depend on the defaults above, so newer choices go here.
init:
  # The cluster's default `pod_range`. Without it, pods cannot reach the API.
  trusted: [10.244.0.0/16]
  variables:
    aws:
      control_plane_plan: c7i-flex.large
      control_plane_image: debian-13
      worker_plan: c7i-flex.large
      worker_image: debian-13
    cloudscale:
      control_plane_plan: flex-8-4
      control_plane_image: debian-13
      worker_plan: flex-8-4
      worker_image: debian-13
    hetzner:
      region: hel1
      control_plane_plan: cpx22
      control_plane_image: debian-13
      worker_plan: cpx22
      worker_image: debian-13
    upcloud:
      control_plane_plan: 2xCPU-4GB
      control_plane_image: debian-13
      worker_plan: 2xCPU-4GB
      worker_image: debian-13
