#!/bin/sh
# Makes parts of a mirror for the `kubernetes` package in the current folder, from Debian's and conda-forge's programs.
#   kubernetes.sh common PREFIX            the CNI plugins, and the images that every version shares
#   kubernetes.sh release PREFIX VERSION   the programs and images of one version
set -eu
prefix=$2
arch=$(dpkg --print-architecture)
work=$PWD/work
mkdir "$work"

# add PROGRAM…: puts them in the next layer, with the libraries that they load.
add() {
  mkdir -p "$work/layer/bin"
  for file; do
    cp -L "$file" "$work/layer/bin/"
    add_libraries "$file"
  done
}

# Some programs need no library and yet the loader, which ldd then leaves out. It names it for the shell.
add_libraries() {
  ldd /bin/sh "$@" 2>/dev/null | grep '^\s' | grep -o '/[^ ]*' | sort -u | xargs -r cp -L --parents -t "$work/layer"
}

# Turns what was added into a layer, and prints its digest.
seal() {
  tar -C "$work/layer" -cf "$work/layer.tar" .
  rm -r "$work/layer"
  digest=$(sha256sum <"$work/layer.tar" | cut -d ' ' -f 1)
  mkdir -p "$work/archive"
  mv "$work/layer.tar" "$work/archive/$digest.tar"
  echo "$digest"
}

# image NAME ENTRYPOINT [NAME…]: an image of one layer, in the next archive. ENTRYPOINT is JSON.
image() {
  tags="\"$1\"" entrypoint=$2
  shift 2
  for tag; do tags="$tags,\"$tag\""; done
  layer=$(seal)
  cat >"$work/archive/$layer.json" <<END
{"architecture":"$arch","os":"linux","config":{"Env":["PATH=/bin"],"Entrypoint":$entrypoint},
 "rootfs":{"type":"layers","diff_ids":["sha256:$layer"]}}
END
  echo "{\"Config\":\"$layer.json\",\"RepoTags\":[$tags],\"Layers\":[\"$layer.tar\"]}" >>"$work/images"
}

archive() {
  echo "[$(paste -sd , "$work/images")]" >"$work/archive/manifest.json"
  mkdir -p images
  (cd "$work/archive" && tar -c -- *) >"images/$1.tar"
  rm -r "$work/archive" "$work/images"
}

add_busybox() {
  add "$(command -v busybox)"
  mkdir -m 1777 "$work/layer/tmp"
  for applet in $(busybox --list); do
    [ -e "$work/layer/bin/$applet" ] || ln -s busybox "$work/layer/bin/$applet"
  done
}

# kubeadm probes paths that the etcd of Debian 12 lacks. That of Debian 13 runs on both.
fetch_etcd() (
  mkdir -p "$work/apt/lists/partial" "$work/apt/sources"
  cd "$work/apt"
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$')
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources/trixie.list
  cat >config <<END
Dir::Etc::sourcelist "/dev/null";
Dir::Etc::sourceparts "$PWD/sources";
Dir::State::lists "$PWD/lists";
Dir::State::status "/dev/null";
Dir::Cache "$PWD";
APT::Sandbox::User "root";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
  apt-get -qq -c config --error-on=any update
  apt-get -qq -c config download etcd-server etcd-client
  for package in *.deb; do dpkg-deb --extract "$package" "$work/etcd"; done
)

common() {
  version=$1
  mkdir "v$version"
  tar -C "$prefix/lib/cni" -czf "v$version/cni-plugins-linux-$arch-v$version.tgz" bridge host-local loopback portmap ptp

  # Also under containerd's default name, so that it needs no variable, and never has a reason to pull.
  add_busybox
  image localhost/pause:3.10.1 '["sh","-c","trap exit TERM; sleep 2147483647 & wait"]' \
    localhost/pause:3.10 registry.k8s.io/pause:3.10.1
  add_busybox
  cat >"$work/layer/bin/serve" <<'END'
#!/bin/sh
mkdir -p /tmp/www
hostname >/tmp/www/index.html
trap exit TERM
httpd -f -p 80 -h /tmp/www &
httpd -f -p 8080 -h /tmp/www &
wait
END
  chmod 755 "$work/layer/bin/serve"
  image localhost/web:1 'null,"Cmd":["serve"]'
  add "$prefix/bin/coredns"
  image localhost/coredns:v1.8.4 '["coredns"]'
  archive node

  fetch_etcd
  add "$work/etcd/usr/bin/etcd" "$work/etcd/usr/bin/etcdctl" "$work/etcd/usr/bin/etcdutl"
  image localhost/etcd:3.5.16-0 null
  archive etcd
}

release() {
  version=$1
  mkdir -p "v$version/bin/linux/$arch"
  cp "$prefix/bin/kubeadm" "$prefix/bin/kubelet" "$prefix/bin/kubectl" "v$version/bin/linux/$arch/"

  for program in kube-apiserver kube-controller-manager kube-scheduler; do
    add "$prefix/bin/$program"
    image "localhost/$program:v$version" null
  done
  archive "control-plane-$version"

  add "$prefix/bin/kube-proxy" /usr/sbin/xtables-nft-multi
  cp -rL --parents /usr/lib/*/xtables "$work/layer"
  add_libraries /usr/lib/*/xtables/*.so
  for name in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
    ln -s xtables-nft-multi "$work/layer/bin/$name"
  done
  mkdir -p "$work/layer/usr/local"
  ln -s /bin "$work/layer/usr/local/bin"
  image "localhost/kube-proxy:v$version" null
  archive "proxy-$version"
}

case $1 in
  common) common "$3" ;;
  release) release "$3" ;;
esac
rm -r "$work"
sums=$(find . -type f -printf '%P\n' | sort | xargs sha256sum)
echo "$sums" >SHA256SUMS
