#!/bin/sh
# Brings back what nftables.service removes when it starts, reloads or stops.
# Its argument says when it runs: before-docker or after-nftables.
set -eu
PATH=$PATH:/usr/sbin:/sbin

FORWARDS_FOR_DOCKER=/run/provisioning-docker-forwards

has_own_rules() {
  iptables --wait --table nat --list-rules PREROUTING | grep -q DOCKER
}

# Docker drops other forwarded packets only when it is the one to turn forwarding on. So it would not do that again.
keep_policy() {
  if grep -qx 0 /proc/sys/net/ipv4/ip_forward; then
    touch "$FORWARDS_FOR_DOCKER"
  elif [ -e "$FORWARDS_FOR_DOCKER" ] && ! has_own_rules; then
    iptables --wait --policy FORWARD DROP
  fi
}

keep_policy
if [ "$1" = after-nftables ]; then
  if systemctl is-active --quiet provisioning-firewall; then
    nft --file /etc/provisioning-firewall.nft
  fi
  # Docker writes its rules only as it starts.
  if ! has_own_rules; then
    systemctl --no-block try-restart docker
  fi
fi
