# docs/getting-started/first-app.md is the guide to this shop. Put in your own image and domain.
#
#   provisioning apply --check     needs no account
#   provisioning apply             needs HCLOUD_TOKEN, of another project than production's
name: shop-staging
verify: true
providers:
  hetzner:
    network: { range: 10.150.0.0/24 }
defaults_servers:
  provider: hetzner
topologies:
  main:
    class: app
    version: ^1.0.0
    variables:
      region: hel1
      image: registry.example.com/shop:1
      domains: [staging.shop.example.com]
      health_path: /up
      release_command: python3 migrate.py
      worker_command: python3 worker.py
      env: { SHOP_TITLE: The shop (staging) }
