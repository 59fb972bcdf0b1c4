#!/bin/sh
# Runs on a node once its server is healthy again. Uncordons it, if drain.sh cordoned it.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/drain.sh

uncordon "$HOOK_HOLD"
