#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/daemon.sh
. ./lib/logins.sh
. ./lib/ports.sh
. ./lib/refusals.sh

install_packages() {
  apt_install docker.io ca-certificates
  # Debian 13 has the client in a package of its own.
  if ! command -v docker >/dev/null; then
    apt_install docker-cli
  fi
  # Docker needs AppArmor's tools to confine its containers.
  if ! in_container && grep -qsx Y /sys/module/apparmor/parameters/enabled; then
    apt_install apparmor
  fi
}

# Docker changes its default bridge only when it starts with no container running.
warn_of_old_bridge() {
  if [ -e /sys/class/net/docker0 ] && [ -z "$(ip -oneline address show dev docker0 to "$VAR_ADDRESS_RANGE")" ]; then
    echo "docker0 keeps its old range until the server reboots, because containers are running" >&2
  fi
}

require_debian
refuse_other_packages
refuse_old_firewall
if [ ! -d "$STATE" ]; then
  refuse_takeover
fi
apt_install iproute2
refuse_routed_range
start_only_with_volumes docker "$DATA"

install -d -m 700 "$STATE"
start_only_with docker "$CONFIG"
start_after_network docker
install_packages
check_configuration
filter_published_ports
start_daemon
warn_of_old_bridge
set_logins ./logins

output software_version "$(package_version docker.io | sed 's/[~+].*//')"
output address_range "$VAR_ADDRESS_RANGE"
