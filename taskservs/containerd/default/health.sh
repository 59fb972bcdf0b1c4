#!/bin/sh
# Checks that the CRI plugin, which kubelet uses, has loaded. containerd starts even if it has not.
set -eu
ctr --connect-timeout 5s plugins list | grep -Eq '^io\.containerd\.grpc\.v1 +cri .* ok *$'
