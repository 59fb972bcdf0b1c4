# The keys with which the API server encrypts Secrets in etcd. All control-plane nodes of a cluster have the same.

# It is among kubeadm's keys, so that it stays and goes with them.
ENCRYPTION=$KUBERNETES/pki/encryption.yaml

# Prints the configuration for the lines of keys on standard input. The first encrypts. Plain Secrets can still be read.
encryption_config() {
  cat <<END
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - secretbox:
          keys:
END
  cat
  echo '      - identity: {}'
}

# keys_in FILE…: prints the lines of the keys that this package has made, each once.
keys_in() {
  awk '/^ *- { name: provisioning-/ && !seen[$0]++' "$@"
}

# The key goes through pipes only, so that --debug does not print it.
make_encryption_key() {
  if [ -e "$ENCRYPTION" ] || grep -q '^"--encryption-provider-config=' files/api-server-args.txt; then
    return 0
  fi
  openssl rand -base64 32 | sed "s/.*/            - { name: provisioning-$(openssl rand -hex 4), secret: \"&\" }/" |
    encryption_config | put_file_unwatched - "$ENCRYPTION" 600
}
