#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/system/all.sh
. ./shared/login.sh
. ./lib/access.sh
. ./lib/lockout.sh

for account in $(keyed_accounts); do
  if [ "$account" != "$LOGIN" ] && exists "$account"; then
    write_keys "$account" ''
  fi
done
if has_sudo_rule "$LOGIN"; then
  write_sudoers "$LOGIN"
else
  write_sudoers
fi
rm -rf /var/lib/provisioning-users
echo "$LOGIN keeps its keys and sudo, since this run is logged in as it"
