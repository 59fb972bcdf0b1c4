#!/bin/sh
# containerd also starts when its Kubernetes plugin fails to load.
set -eu
ctr --connect-timeout 5s plugins list | grep -Eq '^io\.containerd\.grpc\.v1 +cri .* ok *$'
