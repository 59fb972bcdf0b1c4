#!/bin/sh
# Fetches this node's packages, programs and images while another node starts the cluster. It must not make $STATE,
# which marks a node as this package's.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
require_debian
. ./lib/checks.sh
. ./lib/software.sh
. ./lib/network.sh

# shellcheck disable=SC2046
require_volumes $(data_folders)
check_node
check_ranges
check_checksums

umask 022
install_debian_packages
fetch_software
