namespace: kube-system
inputs:
  token: { type: string, secret: true }
  email: { type: string }
resources:
  # The network's name follows from that of the infra. `hcloud network list` shows it.
  hcloud: { kind: Secret, data: { token: "${{ inputs.token }}", network: platform-network-4bd1ff1850 } }

  # No other pod starts until this one has seen its node.
  cloud-controller:
    chart: { repository: https://charts.hetzner.cloud, name: hcloud-cloud-controller-manager, version: 1.35.0 }
    needs: [hcloud]
    values:
      networking: { enabled: true }
      env:
        HCLOUD_NETWORK_ROUTES_ENABLED: { value: "false" }   # the pod network has its own tunnels
        HCLOUD_LOAD_BALANCERS_LOCATION: { value: fsn1 }
        HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP: { value: "true" }

  volumes:
    chart: { repository: https://charts.hetzner.cloud, name: hcloud-csi, version: 2.22.1 }
    needs: [cloud-controller]

  # Its Service gets a load balancer, which `destroy` deletes first.
  ingress: { kind: Namespace }
  traefik:
    chart: { repository: https://traefik.github.io/charts, name: traefik, version: 41.3.0 }
    namespace: ingress
    needs: [cloud-controller]

  cert-manager: { kind: Namespace }
  certificates:
    chart: { repository: https://charts.jetstack.io, name: cert-manager, version: v1.21.1 }
    name: cert-manager
    namespace: cert-manager
    needs: [cloud-controller]
    values: { crds: { enabled: true } }

  issuer:
    needs: [certificates]
    object:
      apiVersion: cert-manager.io/v1
      kind: ClusterIssuer
      metadata: { name: letsencrypt }
      spec:
        acme:
          server: https://acme-v02.api.letsencrypt.org/directory
          email: ${{ inputs.email }}
          privateKeySecretRef: { name: letsencrypt }
          solvers: [{ http01: { ingress: { ingressClassName: traefik } } }]
