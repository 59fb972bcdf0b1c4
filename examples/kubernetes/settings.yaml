# Kubernetes at Hetzner, with its cloud controller, its volumes, an ingress controller and certificates.
#
# provisioning library update                  pins the charts in provisioning.lock; commit that
# provisioning apply                           needs helm, HCLOUD_TOKEN, CLUSTER_TOKEN and ACME_EMAIL
# provisioning cluster tunnel main-kubernetes  for kubectl
name: platform
providers:
  hetzner: { network: { range: 10.0.0.0/24 } }
defaults_servers:
  provider: hetzner
  firewall: [{ port: 22, from: [0.0.0.0/0, "::/0"] }]
topologies:
  main:
    class: quick-start
    pools:
      control-plane: { replicas: 3 }
      worker: { replicas: 2 }
clusters:
  main-kubernetes:
    vars:
      cloud_controller: true
      local_storage: false   # Hetzner's volumes are the default class instead
bundles:
  platform:
    cluster: main-kubernetes
    with:
      token: ${{ env.CLUSTER_TOKEN }}   # a token of its own, in the same project
      email: ${{ env.ACME_EMAIL }}
