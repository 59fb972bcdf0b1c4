#!/bin/sh
set -eu
. ./shared/system/all.sh

remove_service provisioning-firewall
rm -f /etc/systemd/system/provisioning-firewall.service /etc/provisioning-firewall.nft \
  /etc/systemd/system/nftables.service.d/provisioning-firewall.conf
systemctl daemon-reload
