# Programs and images. All are fetched and verified before the first one is put to use.
. ./shared/download.sh

DOWNLOADS=/var/cache/provisioning-kubernetes
# Has an empty file for each image archive that was imported. It is in containerd's folder, so it is deleted with the
# images.
IMPORTED=/var/lib/containerd/provisioning-imported
ARCH=$(dpkg --print-architecture)
PROGRAMS=v$VAR_VERSION/bin/linux/$ARCH
CNI_PLUGINS=v$VAR_CNI_VERSION/cni-plugins-linux-$ARCH-v$VAR_CNI_VERSION.tgz
# The plugins that containerd and the built-in pod networks call.
NEEDED_PLUGINS='bridge host-local loopback portmap ptp'

# Replaces the helper of download.sh, because OpenSSL hashes these large files four times as fast as Debian 12's
# sha256sum. It comes with ca-certificates.
has_checksum() {
  [ -f "$1" ] && [ "$(openssl dgst -sha256 -r <"$1" | cut -d ' ' -f 1)" = "$2" ]
}

checksum_of() {
  awk -v path="$1" '$2 == path { print $1; found = 1; exit } END { exit !found }' files/own-checksums.txt files/checksums.txt ||
    fail "No checksum is known for $1. Add its SHA-256 to the variable checksums"
}

check_checksums() {
  for path in "$PROGRAMS/kubeadm" "$PROGRAMS/kubelet" "$PROGRAMS/kubectl" "$CNI_PLUGINS" $(cat files/image-archives.txt); do
    checksum_of "$path" >/dev/null
  done
}

install_debian_packages() {
  # Disables Debian's haproxy service, because the balancer has a unit of its own. The haproxy taskserv enables it
  # again.
  if ! is_installed haproxy; then
    apt_install haproxy ca-certificates conntrack curl iproute2 iptables nftables
    systemctl disable --quiet haproxy
  fi
  apt_install ca-certificates conntrack curl iproute2 iptables nftables
}

# Puts the programs and the CNI plugins in $DOWNLOADS, and imports the images meanwhile.
fetch_software() {
  fetch_programs &
  programs=$!
  fetch_images &
  wait_for "$programs" "$!"
}

# wait_for PID…: fails only once all have ended, so that none is left running.
wait_for() {
  status=0
  for job; do
    wait "$job" || status=$?
  done
  return "$status"
}

fetch_programs() {
  for program in kubeadm kubelet kubectl; do
    sum=$(checksum_of "$PROGRAMS/$program")
    if has_checksum "/usr/local/bin/$program" "$sum"; then
      rm -f "$DOWNLOADS/$program"
      chown root:root "/usr/local/bin/$program"
      chmod 755 "/usr/local/bin/$program"
    else
      download "$VAR_DOWNLOAD_URL" "$PROGRAMS/$program" "$sum" "$DOWNLOADS/$program"
    fi
  done
  sum=$(checksum_of "$CNI_PLUGINS")
  if [ "$sum" != "$(cat "$STATE/cni" 2>/dev/null)" ] || ! has_needed_plugins; then
    download "$VAR_CNI_DOWNLOAD_URL" "$CNI_PLUGINS" "$sum" "$DOWNLOADS/cni.tgz"
  else
    rm -f "$DOWNLOADS/cni.tgz"
  fi
}

has_needed_plugins() {
  for plugin in $NEEDED_PLUGINS; do
    [ -x "/opt/cni/bin/$plugin" ] || return 1
  done
}

install_cni_plugins() {
  if [ ! -e "$DOWNLOADS/cni.tgz" ]; then
    return 0
  fi
  mkdir -p /opt/cni/bin
  tar --extract --no-same-owner --file "$DOWNLOADS/cni.tgz" --directory /opt/cni/bin
  checksum_of "$CNI_PLUGINS" >"$STATE/cni"
  rm "$DOWNLOADS/cni.tgz"
}

# Downloads each archive while the one before it is imported. Imports keep their order, since a later tag wins.
fetch_images() {
  importing='' number=0
  while read -r path; do
    if [ -z "$path" ]; then
      continue
    fi
    sum=$(checksum_of "$path")
    if [ -e "$IMPORTED/$sum" ]; then
      continue
    fi
    number=$((number + 1))
    archive=$DOWNLOADS/images-$number.tar
    download "$VAR_DOWNLOAD_URL" "$path" "$sum" "$archive" &
    # shellcheck disable=SC2086
    wait_for $importing "$!"
    import_images "$archive" "$sum" &
    importing=$!
  done <files/image-archives.txt
  # shellcheck disable=SC2086
  wait_for $importing
}

# import_images FILE SHA256
import_images() {
  ctr --namespace k8s.io images import "$1"
  mkdir -p "$IMPORTED"
  : >"$IMPORTED/$2"
  rm "$1"
}

# install_programs PROGRAM…: moves those that were downloaded to /usr/local/bin. The first move may copy between file
# systems, so only the second, which is atomic, replaces the program.
install_programs() {
  for program in "$@"; do
    if [ ! -e "$DOWNLOADS/$program" ]; then
      continue
    fi
    chmod 755 "$DOWNLOADS/$program"
    mv -f "$DOWNLOADS/$program" "/usr/local/bin/.$program.new"
    mv -f "/usr/local/bin/.$program.new" "/usr/local/bin/$program"
  done
}

# Watches sizes and not checksums, which would cost each --verify seconds. Of the plugins only their presence counts,
# because a pod network of the user may bring its own builds.
watch_programs() {
  for program in kubeadm kubectl kubelet; do
    watch_command "/usr/local/bin/$program" "stat -L -c '%s bytes, mode %a, owner %U' /usr/local/bin/$program"
  done
  watch_command 'the set of CNI plugins' "cd /opt/cni/bin && find $NEEDED_PLUGINS -executable"
}
