# The API server's own flags and files. They reach it as patches, because kubeadm's configuration is the same for all
# nodes, and counts only at an upgrade.

API_FILES=$KUBERNETES/pki/files
API_MANIFEST=$KUBERNETES/manifests/kube-apiserver.yaml
# An annotation of its pod: a hash of the user's flags and files.
ARGUMENTS=provisioning/arguments

# add_flag JSON_STRING
add_flag() {
  printf '{ "op": "add", "path": "/spec/containers/0/command/-", "value": %s }\n' "$1"
}

# Puts the user's files into the folder api-server-files, and prints the hash. It is empty if there is nothing to add.
arguments_hash() {
  rm -rf api-server-files
  mkdir -m 700 api-server-files
  sh -e files/api-server-files.sh
  if grep -q . files/api-server-args.txt files/api-server-files.sh; then
    cat files/api-server-args.txt files/api-server-files.sh "$KUBERNETES/node.env" | sha256sum | cut -c 1-16
  fi
}

write_patches() {
  mkdir -p patches
  hash=$(arguments_hash)
  {
    add_flag "\"--bind-address=$ADDRESS\""
    if [ -e "$ENCRYPTION" ]; then
      add_flag "\"--encryption-provider-config=$ENCRYPTION\""
    fi
    grep . files/api-server-args.txt | while IFS= read -r flag; do add_flag "$flag"; done
    if [ -n "$hash" ]; then
      printf '{ "op": "add", "path": "/metadata/annotations/provisioning~1%s", "value": "%s" }\n' arguments "h$hash" \
        flags "$(sed -n 's/^"--\([^=]*\)=.*/\1/p' files/api-server-args.txt | paste -sd , -)"
    fi
  } | paste -sd , - | sed 's/.*/[&]/' >patches/kube-apiserver+json.json
}

# put_api_files FOLDER: makes the API server's files those of this folder.
put_api_files() {
  for file in "$API_FILES"/*; do
    [ -e "$1/${file##*/}" ] || rm -f "$file"
  done
  for file in "$1"/*; do
    [ ! -e "$file" ] || put_file "$file" "$API_FILES/${file##*/}" 600
  done
}

# Call it before kubeadm writes the manifest.
prepare_api_server() {
  write_patches
  put_api_files api-server-files
}

# hash_in MANIFEST
hash_in() {
  sed -n "s|^ *$ARGUMENTS: h||p" "$1"
}

# runs_with HASH
runs_with() {
  [ "$(kube_quick get pod "kube-apiserver-$NODE" --namespace kube-system --output \
    "jsonpath={.metadata.annotations.$ARGUMENTS} {.status.conditions[?(@.type==\"Ready\")].status}" 2>/dev/null)" = "${1:+h$1} True" ]
}

# api_logs TEST…: prints the API server's logs that were written since the manifest was changed.
api_logs() {
  find /var/log/pods -path '*/kube-system_kube-apiserver-*' -type f -newer changed "$@"
}

# wait_for_api_server HASH: fails once it has been started a third time, or after three minutes.
wait_for_api_server() {
  deadline=$(($(date +%s) + 180))
  until runs_with "$1"; do
    if [ -n "$(api_logs -name '[2-9].log' ! -path "*_$old_pod/*")" ] || [ "$(date +%s)" -ge "$deadline" ]; then
      return 1
    fi
    sleep 0.5
  done
}

# flags_in MANIFEST: prints their names.
flags_in() {
  sed -n "s/^ *- ['\"]\{0,1\}--\([^=]*\).*/\1/p" "$1"
}

# Fails if the new manifest would lack a flag that someone has added by hand.
check_own_flags() {
  mkdir -p trial
  KUBEADM_INIT_DRYRUN_DIR=$PWD/trial kubeadm init phase control-plane apiserver --config init.yaml --dry-run >/dev/null
  {
    find trial -name kube-apiserver.yaml -exec cat {} + | flags_in -
    sed -n 's|^ *provisioning/flags: ||p' "$API_MANIFEST" | tr , '\n'
  } >known-flags.txt
  rm -r trial
  if flags_in "$API_MANIFEST" | grep -vxF -f known-flags.txt >own-flags.txt; then
    fail "The API server has flags that were added by hand: $(xargs <own-flags.txt). Put them into api_server_args too"
  fi
}

# Gives a running API server new flags or files. If it does not come up with them, it gets the last good ones back.
update_api_server() {
  good=$COPIES/kube-apiserver.yaml
  write_patches
  if [ ! -e "$good" ]; then
    put_file_unwatched "$API_MANIFEST" "$good" 600 >/dev/null
  fi
  if [ "$hash" = "$(hash_in "$good")" ] && [ "$hash" = "$(hash_in "$API_MANIFEST")" ]; then
    put_api_files api-server-files
    return 0
  fi
  # The image stays, also where image_repository has changed.
  printf '[{ "op": "replace", "path": "/spec/containers/0/image", "value": "%s" }]\n' \
    "$(sed -n 's/^ *image: //p' "$API_MANIFEST")" >patches/kube-apiserver1+json.json
  cluster_config "$VAR_VERSION" >init.yaml
  check_own_flags
  keep_edited "$API_MANIFEST"
  # An interrupted run has kept the good files already.
  if [ ! -e "$COPIES/files" ]; then
    mkdir -p "$API_FILES"
    rm -rf "$COPIES/files.new"
    cp -a "$API_FILES" "$COPIES/files.new"
    mv "$COPIES/files.new" "$COPIES/files"
  fi
  old_pod=$(kube_quick get pod "kube-apiserver-$NODE" --namespace kube-system \
    --output 'jsonpath={.metadata.annotations.kubernetes\.io/config\.hash}' 2>/dev/null || true)
  : >changed
  put_api_files api-server-files
  kubeadm init phase control-plane apiserver --config init.yaml
  if wait_for_api_server "$hash"; then
    put_file_unwatched "$API_MANIFEST" "$good" 600 >/dev/null
    rm -r "$COPIES/files"
    return 0
  fi
  api_logs ! -path "*_$old_pod/*" -exec tail -q -n 1 {} + | cut -d ' ' -f 4- | tail -n 1 >&2
  put_api_files "$COPIES/files"
  put_file "$good" "$API_MANIFEST" 600
  retry 180 runs_with "$(hash_in "$good")" || fail 'The API server starts neither with its new flags nor with those before'
  fail 'The API server does not start with these api_server_args and api_server_files. It runs with those before again'
}
