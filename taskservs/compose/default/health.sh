#!/bin/sh
# Fails, and says why, unless each container runs and is healthy, or has finished.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/health.sh

# Asking a stopped Docker would start it, through its socket.
if ! systemctl is-active --quiet docker; then
  fail 'Docker is not running'
fi
all=$(verdicts)
trouble=$(echo "$all" | sed '/^ok /d; s/^[a-z]* //')
if [ -n "$trouble" ]; then
  fail "$trouble"
fi
