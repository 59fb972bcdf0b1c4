#!/bin/sh
set -eu
. ./shared/system/all.sh
. ./shared/volume.sh
# shellcheck source-path=SCRIPTDIR
. ./lib/mirrors.sh

require_debian
if is_installed containerd.io; then
  fail "Docker's containerd.io is installed here. Remove it first: the two packages conflict"
fi
start_only_with_volumes containerd /var/lib/containerd
apt_install containerd runc

# Inside a container, containerd cannot lower an OOM score or give pods the host's devices, so it is told not to try.
if in_container; then
  sed 's/@NESTED@/true/; s/@SYSTEMD_CGROUP@/false/' config.toml >checked.toml
else
  sed 's/@NESTED@/false/; s/@SYSTEMD_CGROUP@/true/' config.toml >checked.toml
fi
containerd --config checked.toml config dump >/dev/null || fail 'containerd refuses the new configuration'
put_file checked.toml /etc/containerd/config.toml
write_mirrors mirrors.txt

# Any change to config.toml restarts containerd, also one to a comment. Its containers keep running.
ensure_service containerd restart /etc/containerd/config.toml
output software_version "$(package_version containerd | sed 's/[~+].*//')"
