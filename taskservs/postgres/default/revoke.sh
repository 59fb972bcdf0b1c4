#!/bin/sh
# Ends the generated login from before the last rotation.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/system/all.sh
. ./lib/cluster.sh
. ./lib/generated.sh

wanted=$(cat generated-login)
if [ -z "$wanted" ]; then
  fail "There is no generated password, since \`generated\` is not set."
fi
if [ "$(kept_login 1)" != "$wanted" ]; then
  fail "The settings ask for the login $wanted, which is not the current one yet. Run \"provisioning apply\" first."
fi
previous=$(kept_login 2)
if [ -z "$previous" ]; then
  echo "$wanted is the only generated login"
  exit 0
fi
locate_cluster
revoke_login "$previous" 'Run "provisioning apply" first, so that they move on.'
head -n 1 "$LOGINS" | put_file_unwatched - "$LOGINS" 600 >/dev/null
sync "${LOGINS%/*}"
