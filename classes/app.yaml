version: 1.0.0
description: Your app from a container image, with HTTPS and PostgreSQL
private_network: true

# The packages check the form of what they are given.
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
  web_plan: { type: string, default: null, description: The size of a web server }
  worker_plan: { type: string, default: null, description: The size of a worker }
  db_plan: { type: string, default: null, description: The size of the database server }
  cloud_firewall: { type: boolean, default: true, description: False leaves only each server's own firewall }
  volume_size_gb: { type: integer, minimum: 10, default: 10, description: The database's volume. It can only grow }
  database: { type: string, default: app, immutable: true, description: The name of the database }
  password_rotation: { type: integer, minimum: 1, default: 1, description: Raise it for a new database password }
  image: { type: string, default: null, description: "The app's image in a registry, with a tag or a digest" }
  archive: { type: string, default: null, description: 'A file from "docker save", in place of `image`' }
  registry_username: { type: string, default: null, description: The login at the registry of `image` }
  registry_password: { type: string, default: null, secret: true, description: Its password or token }
  domains:
    type: array
    items: { type: string }
    default: null
    description: The names under which it is served, over HTTPS. With none it answers over HTTP
  load_balancer:
    { type: boolean, default: true, description: False gives several web servers no load balancer in front of them }
  acme_email: { type: string, default: null, description: The contact that the certificate authority gets }
  port:
    { type: integer, minimum: 1, maximum: 65535, default: 8080, description: Where the app listens in its container }
  health_path: { type: string, default: /, description: The app is healthy while this answers with a status below 400 }
  env:
    type: object
    propertyNames:
      pattern: ^(?!DATABASE_URL$)
      patternErrorMessage: another name than DATABASE_URL, which the class sets
    additionalProperties: { type: string }
    default: {}
    description: The app's environment, besides DATABASE_URL
  command: &command
    type: [string, array]
    items: { type: string }
    default: null
    description: What a web server runs, if not the image's own command
  worker_command: { <<: *command, description: What a worker runs }
  release_command: { <<: *command, description: 'Runs once for each release, before any server changes' }
  release:
    { type: string, default: null, description: 'Any text, such as a build number. A new one makes a new release' }

clusters:
  app:
    version: ^1.0.0
    vars:
      image: ${{ vars.image }}
      archive: ${{ vars.archive }}
      registry_username: ${{ vars.registry_username }}
      registry_password: ${{ vars.registry_password }}
      domains: ${{ vars.domains }}
      acme_email: ${{ vars.acme_email }}
      port: ${{ vars.port }}
      health_path: ${{ vars.health_path }}
      env: ${{ vars.env }}
      command: ${{ vars.command }}
      worker_command: ${{ vars.worker_command }}
      release_command: ${{ vars.release_command }}
      release: ${{ vars.release }}

pools:
  web:
    description: The app, behind a proxy on the ports 80 and 443
    replicas: { minimum: 1, default: 1 }
    server:
      provider: ${{ vars.credentials }}
      plan: ${{ vars.web_plan }}
      ssh_keys: ${{ vars.ssh_keys }}
      labels: { topology: '${{ topology.name }}', pool: '${{ pool.name }}' }
      taskservs: [os, { name: firewall, vars: { allow: [{ port: 80 }, { port: 443 }] } }]
      clusters: [{ name: app, role: web }]
  worker:
    description: The same image, running `worker_command`
    replicas: { minimum: 0, default: 0 }
    server:
      provider: ${{ vars.credentials }}
      plan: ${{ vars.worker_plan }}
      ssh_keys: ${{ vars.ssh_keys }}
      labels: { topology: '${{ topology.name }}', pool: '${{ pool.name }}' }
      taskservs: [os, firewall]
      clusters: [{ name: app, role: worker }]
  db:
    description: PostgreSQL, with its data on a volume
    replicas: { enum: [1], default: 1 }
    server:
      provider: ${{ vars.credentials }}
      plan: ${{ vars.db_plan }}
      ssh_keys: ${{ vars.ssh_keys }}
      labels: { topology: '${{ topology.name }}', pool: '${{ pool.name }}' }
      storages: [{ name: data, size_gb: '${{ vars.volume_size_gb }}', mount_path: /var/lib/postgresql }]
      taskservs:
        - os
        - firewall
        - storage
        - name: postgres
          vars:
            generated: { database: '${{ vars.database }}', rotation: '${{ vars.password_rotation }}' }

load_balancers:
  front:
    when: ${{ vars.load_balancer }}
    pools: [web]
    min_targets: 2
    services: [{ port: 80 }, { port: 443 }]

dns:
  - { names: '${{ vars.domains }}', pools: [web], load_balancer: front }

patches:
  - description: The app's way to its database
    clusters: [app]
    patch:
      - op: add
        path: /vars/env/DATABASE_URL
        value: ${{ topology.servers.db-1.taskservs.postgres.outputs.url }}
  - description: The cloud's own firewall
    when: ${{ vars.cloud_firewall }}
    providers: &with-firewall [aws, hetzner, upcloud]
    patch: [{ op: add, path: /firewall, value: [{ port: 22 }] }]
  - when: ${{ vars.cloud_firewall }}
    providers: *with-firewall
    pools: [web]
    patch:
      - { op: add, path: /firewall/-, value: { port: 80 } }
      - { op: add, path: /firewall/-, value: { port: 443 } }

providers:
  aws:
    variables:
      region:
        pattern: ^[a-z]{2,4}(-[a-z]+)+-\d+$
        patternErrorMessage: a region of AWS, such as eu-west-1
        default: eu-west-1
    defaults: { zone: '${{ vars.region }}a', plan: t3.small, image: debian-13, root_size_gb: 20 }
  cloudscale:
    variables:
      region: { enum: [lpg, rma], default: lpg }
    defaults: { zone: '${{ vars.region }}1', plan: flex-4-2, image: debian-13, root_size_gb: 20 }
  hetzner:
    variables:
      region: { enum: [fsn1, nbg1, hel1, ash, hil, sin], default: hel1 }
    defaults: { zone: '${{ vars.region }}', plan: cpx22, image: debian-13 }
  upcloud:
    variables:
      region:
        pattern: ^[a-z]{2}-[a-z]{3}\d+$
        patternErrorMessage: a zone of UpCloud, such as de-fra1
        default: de-fra1
    defaults: { zone: '${{ vars.region }}', plan: 2xCPU-4GB, image: debian-13 }

init:
  short:
    image: { value: 'registry.example.com/shop:1', placeholder: true, note: 'Your app, which gets DATABASE_URL' }
    port: { value: 8080, note: Where it listens }
    health_path: { value: /, note: Where it answers once it is healthy }
    domains: { value: [shop.example.com], commented: true, note: 'Your names, for HTTPS' }
    release_command: { value: ./migrate, commented: true, note: Runs once before each release }
