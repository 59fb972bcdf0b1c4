# Watching and repairing what kubeadm wrote. It is put back from copies, because kubeadm cannot write the same again:
# a manifest depends on the members and the settings of its day, and kubelet's configuration needs a working API.

COPIES=$STATE/kubeadm-$VAR_VERSION
# Exists from the repair of a manifest until its pod is ready.
RESTORING=$COPIES/restoring

kubeadm_files() {
  echo /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env
  if is_control_plane; then
    for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
      echo "$KUBERNETES/manifests/$component.yaml"
    done
  fi
}

# Copies each file that has no copy for this version yet, and watches it.
keep_kubeadm_files() {
  for file in $(kubeadm_files); do
    if [ ! -e "$file" ]; then
      continue
    fi
    if [ ! -e "$COPIES/${file##*/}" ]; then
      put_file_unwatched "$file" "$COPIES/${file##*/}" "$(stat -c %a "$file")" >/dev/null
    fi
    watch_path "$file"
  done
  find "$STATE" -maxdepth 1 -name 'kubeadm-*' ! -path "$COPIES" -exec rm -r {} +
}

# image_tag MANIFEST
image_tag() {
  sed -n 's/^ *image: .*://p' "$1"
}

# True if the manifest FILE runs a later version than COPY, as after an upgrade by hand.
is_upgraded() {
  [ -e "$1" ] && [ -n "$(image_tag "$1")" ] &&
    dpkg --compare-versions "$(image_tag "$1" | tr -d v)" gt "$(image_tag "$2" | tr -d v)" 2>/dev/null
}

# keep_edited FILE
keep_edited() {
  kept=/var/backups/kubernetes/$(date +%Y%m%dT%H%M%S)
  (umask 077 && mkdir -p "$kept")
  cp "$1" "$kept/"
  echo "Kept the former $1 in $kept"
}

restore_kubeadm_files() {
  for file in $(kubeadm_files); do
    copy=$COPIES/${file##*/}
    if [ ! -e "$copy" ]; then
      continue
    fi
    if is_upgraded "$file" "$copy"; then
      echo "Left $file as it is: it runs a later version, and going back could ruin the data"
      continue
    fi
    if [ -e "$file" ] && ! cmp -s "$copy" "$file"; then
      # Only a repair undoes an edit, so that an ordinary update never takes away a flag that someone has added.
      if [ -z "${PROVISIONING_REPAIR:-}" ]; then
        continue
      fi
      keep_edited "$file"
    fi
    case $file in
      "$KUBERNETES"/manifests/*)
        if ! cmp -s "$copy" "$file"; then
          : >"$RESTORING"
        fi
        put_file "$copy" "$file" "$(stat -c %a "$copy")"
        ;;
      *) put_and_restart "$copy" "$file" "$(stat -c %a "$copy")" kubelet ;;
    esac
  done
}

# The old pod of a restored manifest can still pass the health check, and the rollout would go on too early.
wait_for_restored_pods() {
  if [ ! -e "$RESTORING" ]; then
    return 0
  fi
  retry 300 runs_own_static_pods
  rm "$RESTORING"
}

# Lets only root read the keys. Their content is not watched, since kubeadm and kubelet renew them in place.
protect_keys() {
  sh lib/exposed-keys.sh | while read -r key; do
    chown root:root "$key"
    chmod 600 "$key"
    echo "Closed $key to all but root"
  done
  watch_command 'the mode or owner of a key' 'sh lib/exposed-keys.sh'
  for certificate in "$KUBERNETES"/pki/*.crt "$KUBERNETES"/pki/etcd/*.crt /var/lib/kubelet/pki/kubelet-client-current.pem; do
    if [ -e "$certificate" ]; then
      watch_certificate "$certificate"
    fi
  done
}
