#!/bin/sh
set -eu
. ./shared/system/all.sh
. ./shared/volume.sh

require_debian
start_only_with_volumes docker /var/lib/docker
apt_install docker.io ca-certificates
# Debian 13 has the client in a package of its own.
if ! command -v docker >/dev/null; then
  apt_install docker-cli
fi
put_file daemon.json /etc/docker/daemon.json
ensure_service docker restart /etc/docker/daemon.json
output software_version "$(package_version docker.io | sed 's/[~+].*//')"
