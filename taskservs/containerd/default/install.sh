#!/bin/sh
set -eu
. ./shared/debian.sh
# shellcheck source-path=SCRIPTDIR
. ./lib/mirrors.sh

require_debian
! is_installed containerd.io || fail "Docker's containerd.io is installed here. Remove it first: the two packages conflict"
apt_install containerd runc

# Inside a container, it can neither lower an OOM score nor hand out the machine's devices.
if in_container; then
  sed 's/@NESTED@/true/; s/@SYSTEMD_CGROUP@/false/' config.toml >checked.toml
else
  sed 's/@NESTED@/false/; s/@SYSTEMD_CGROUP@/true/' config.toml >checked.toml
fi
containerd --config checked.toml config dump >/dev/null || fail 'containerd refuses the new configuration'
put_file checked.toml /etc/containerd/config.toml
write_mirrors mirrors.txt

# Running containers outlive a restart.
ensure_service containerd restart /etc/containerd/config.toml
output software_version "$(package_version containerd | sed 's/[~+].*//')"
