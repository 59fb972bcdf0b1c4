version: 1.0.0
description: nginx backends behind HAProxy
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
  balancer_plan: { type: string, default: null, description: The size of a balancer }
  balancer_image: { type: string, default: null, description: Debian or Ubuntu for a balancer }
  balancer_root_size_gb: { type: integer, minimum: 10, default: null, description: The root disk of a balancer }
  backend_plan: { type: string, default: null, description: The size of a backend }
  backend_image: { type: string, default: null, description: Debian or Ubuntu for a backend }
  backend_root_size_gb: { type: integer, minimum: 10, default: null, description: The root disk of a backend }
  listen:
    enum: [private, public, all]
    type: string
    default: private
    description: The address on which the balancers listen
  port: { type: integer, minimum: 1, maximum: 65535, default: 80, description: Where the balancers listen }
  certificate:
    type: string
    default: null
    secret: true
    description: A certificate chain and its key, as PEM. With one, the balancers speak HTTPS
  files:
    type: object
    additionalProperties: { type: string }
    default: null
    examples: [{ index.html: Hello }]
    description: The site's text files, by path
  proxy_pass:
    type: string
    default: null
    examples: ['http://127.0.0.1:3000']
    description: An application on each backend that gets every request, instead of `files`

clusters:
  web:
    version: ^1.0.0
    vars:
      listen: ${{ vars.listen }}
      port: ${{ vars.port }}
      certificate: ${{ vars.certificate }}
      files: ${{ vars.files }}
      proxy_pass: ${{ vars.proxy_pass }}

pools:
  balancer:
    description: HAProxy
    replicas: { minimum: 1, default: 1 }
    server:
      provider: ${{ vars.credentials }}
      plan: ${{ vars.balancer_plan }}
      image: ${{ vars.balancer_image }}
      root_size_gb: ${{ vars.balancer_root_size_gb }}
      ssh_keys: ${{ vars.ssh_keys }}
      labels: { topology: '${{ topology.name }}', pool: '${{ pool.name }}' }
      clusters: [{ name: web, role: balancer }]
  backend:
    description: nginx
    replicas: { minimum: 1, default: 2 }
    server:
      provider: ${{ vars.credentials }}
      plan: ${{ vars.backend_plan }}
      image: ${{ vars.backend_image }}
      root_size_gb: ${{ vars.backend_root_size_gb }}
      ssh_keys: ${{ vars.ssh_keys }}
      labels: { topology: '${{ topology.name }}', pool: '${{ pool.name }}' }
      clusters: [{ name: web, role: backend }]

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
    defaults: { zone: '${{ vars.region }}', plan: 1xCPU-1GB, image: debian-12 }

# What `init --class` writes into new settings. Live servers depend on the defaults above, so newer choices go here.
init:
  public: { balancer: [80] }
  variables:
    aws:
      balancer_plan: t3.small
      balancer_image: debian-13
      backend_plan: t3.small
      backend_image: debian-13
    cloudscale:
      balancer_plan: flex-4-2
      balancer_image: debian-13
      backend_plan: flex-4-2
      backend_image: debian-13
    hetzner:
      region: hel1
      balancer_plan: cpx22
      balancer_image: debian-13
      backend_plan: cpx22
      backend_image: debian-13
    upcloud:
      balancer_plan: 1xCPU-1GB
      balancer_image: debian-13
      backend_plan: 1xCPU-1GB
      backend_image: debian-13
