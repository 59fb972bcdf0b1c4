#!/bin/sh
# Turns a Debian or Ubuntu base image into something like a new cloud server.
set -eu

if ! command -v apt-get >/dev/null; then
  echo 'base_image must be Debian or Ubuntu: it has no apt-get' >&2
  exit 1
fi

export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -y -qq --no-install-recommends \
  systemd systemd-sysv dbus libpam-systemd openssh-server sudo iproute2 procps curl ca-certificates
apt-get clean
rm -rf /var/lib/apt/lists/*

# Base images forbid packages to start their services; a server does not.
rm -f /usr/sbin/policy-rc.d

# Each server makes its own identity.
rm -f /etc/ssh/ssh_host_* /var/lib/dbus/machine-id
: >/etc/machine-id
