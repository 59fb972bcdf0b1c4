name: shop-production
extends: [../staging/settings.yaml]
topologies:
  main:
    pools:
      web: { replicas: 2 }
      worker: { replicas: 1 }
      db: { server: { protect: true } }
    variables:
      # Production has its own image and rotation, so that changing staging's leaves it alone.
      image: registry.example.com/shop:1
      password_rotation: 1
      domains: [shop.example.com]
      volume_size_gb: 50
      env: { SHOP_TITLE: The shop }
