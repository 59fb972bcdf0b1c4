#!/bin/sh
# Brings back an administrator's kubeconfig, with a context for each address of the API.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh

is_control_plane || fail "Only a control-plane node has an administrator's credentials, and $NODE is a worker"

# Prints lines of CONTEXT URL. The first becomes the current context.
list_contexts() {
  if [ -n "$VAR_EXTERNAL_ENDPOINT" ]; then
    echo "$PROVISIONING_NAME $VAR_EXTERNAL_ENDPOINT"
  fi
  # This node comes before the others, because it is known to be healthy.
  awk -v name="$PROVISIONING_HOSTNAME" '$1 == name' files/control-plane.txt >members.txt
  awk -v name="$PROVISIONING_HOSTNAME" 'NF && $1 != name' files/control-plane.txt >>members.txt
  while read -r name address public; do
    if [ "$VAR_PUBLIC_API" = true ] && [ -n "$public" ]; then
      case $public in
        *:*) url="https://[$public]:${ENDPOINT#*:}" ;;
        *) url=https://$public:${ENDPOINT#*:} ;;
      esac
    else
      url=https://$address:6443
    fi
    echo "$PROVISIONING_NAME-$name $url"
  done <members.txt
  echo "$PROVISIONING_NAME-tunnel https://$ENDPOINT"
}

list_contexts >contexts.txt
authority=$(base64 --wrap 0 "$KUBERNETES/pki/ca.crt")
umask 077
{
  printf '%s\n' 'apiVersion: v1' 'kind: Config' "current-context: \"$(awk '{ print $1; exit }' contexts.txt)\"" clusters:
  # tls-server-name makes any address work, because every API server's certificate has the name `kubernetes`.
  while read -r name url; do
    printf -- '- name: "%s"\n  cluster:\n    server: %s\n    tls-server-name: kubernetes\n    certificate-authority-data: %s\n' \
      "$name" "$url" "$authority"
  done <contexts.txt
  echo contexts:
  while read -r name _; do
    printf -- '- name: "%s"\n  context: { cluster: "%s", user: "%s-admin" }\n' "$name" "$name" "$PROVISIONING_NAME"
  done <contexts.txt
  printf 'users:\n- name: "%s-admin"\n  user:\n' "$PROVISIONING_NAME"
  grep -E '^    client-(certificate|key)-data: ' "$KUBERNETES/admin.conf"
} >"$PROVISIONING_FETCH/kubeconfig"

if [ "$VAR_PUBLIC_API" = false ] && [ -z "$VAR_EXTERNAL_ENDPOINT" ] && [ "$ADDRESS" != "$PROVISIONING_PUBLIC_IP" ]; then
  echo "The API is on the private network. From outside it, run: provisioning cluster tunnel $PROVISIONING_NAME"
fi
