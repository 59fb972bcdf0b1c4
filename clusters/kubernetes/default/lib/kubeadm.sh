# Prints kubeadm's configuration files. Every call of kubeadm gets one: without it, kubeadm asks the internet for the
# newest version and takes the address of the default route.

API_VERSION=kubeadm.k8s.io/v1beta4

pull_policy() {
  if [ "$VAR_PULL_IMAGES" = true ]; then
    echo IfNotPresent
  else
    echo Never
  fi
}

# node_config KIND [TAINTS]
node_config() {
  cat <<END
apiVersion: $API_VERSION
kind: $1
patches: { directory: "$PWD/patches" }
nodeRegistration:
  name: "$NODE"
  criSocket: unix:///run/containerd/containerd.sock
  imagePullPolicy: $(pull_policy)
  taints: [${2:-}]
  # A node's name need not resolve, and /var/lib/etcd may be a new file system that holds lost+found.
  ignorePreflightErrors: [Hostname, DirAvailable--var-lib-etcd]
END
}

# Prints longer leader leases for the controller manager and the scheduler, for nodes that are containers. Those share
# one machine, and when it is busy, the two programs would lose their leases and restart again and again.
container_leases() {
  if ! in_container; then
    return 0
  fi
  for component in controllerManager scheduler; do
    cat <<END
$component:
  extraArgs:
    - { name: leader-elect-lease-duration, value: 40s }
    - { name: leader-elect-renew-deadline, value: 35s }
END
  done
}

# cluster_config VERSION: prints a ClusterConfiguration and then an InitConfiguration, to which a caller can append.
cluster_config() {
  cat <<END
apiVersion: $API_VERSION
kind: ClusterConfiguration
kubernetesVersion: v$1
controlPlaneEndpoint: $ENDPOINT
imageRepository: "$VAR_IMAGE_REPOSITORY"
networking: { podSubnet: $VAR_POD_RANGE, serviceSubnet: $VAR_SERVICE_RANGE }
# Otherwise open watches hold up each restart until the API server is killed.
apiServer: { extraArgs: [{ name: shutdown-watch-termination-grace-period, value: 2s }] }
dns: { imageTag: "$VAR_COREDNS_IMAGE_TAG" }
etcd: { local: { dataDir: /var/lib/etcd, imageTag: "$VAR_ETCD_IMAGE_TAG" } }
$(container_leases)
---
$(node_config InitConfiguration)
localAPIEndpoint: { advertiseAddress: $ADDRESS }
bootstrapTokens: [{ ttl: 30m }]
END
}

proxy_config() {
  addresses=primary
  # A NodePort on a public node address is open anyway. Where that address is translated, requests arrive at another.
  if [ "$VAR_PUBLIC_NODE_PORTS" = true ] || [ "$VAR_NODE_ADDRESS" = public ]; then
    addresses=0.0.0.0/0
  fi
  cat <<END
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
healthzBindAddress: 127.0.0.1:10256
nodePortAddresses: [$addresses]
END
  # In a container, kube-proxy must not resize the connection table, which belongs to the host.
  if in_container; then
    printf '%s\n' 'conntrack: { maxPerCore: 0 }' 'oomScoreAdj: 0'
  fi
}

join_config() {
  cat <<END
$(node_config JoinConfiguration "$(first_taints)")
discovery: { file: { kubeConfigPath: "$PWD/discovery.conf" }, tlsBootstrapToken: "$JOIN_TOKEN" }
END
  if ! is_control_plane; then
    return 0
  fi
  cat <<END
controlPlane: { localAPIEndpoint: { advertiseAddress: $ADDRESS }, certificateKey: "$JOIN_CERTIFICATE_KEY" }
END
}

discovery_config() {
  cat <<END
apiVersion: v1
kind: Config
clusters: [{ name: "", cluster: { server: "https://$ENDPOINT", certificate-authority-data: "$JOIN_AUTHORITY" } }]
END
}

upgrade_config() {
  cat <<END
apiVersion: $API_VERSION
kind: UpgradeConfiguration
apply:
  kubernetesVersion: v$VAR_VERSION
  forceUpgrade: false
  imagePullPolicy: $(pull_policy)
  patches: { directory: "$PWD/patches" }
  # This check runs a pod, which a cluster without a pod network cannot do.
  ignorePreflightErrors: [CreateJob]
node:
  imagePullPolicy: $(pull_policy)
  patches: { directory: "$PWD/patches" }
END
}
