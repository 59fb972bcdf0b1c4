#!/bin/sh
set -eu
. ./shared/system/all.sh

remove_service provisioning-firewall
rm -f /etc/systemd/system/provisioning-firewall.service /etc/provisioning-firewall.nft
systemctl daemon-reload
