#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/system/all.sh
. ./shared/network.sh
. ./shared/volume.sh
. ./lib/cluster.sh
. ./lib/generated.sh

# Without this file, whatever PostgreSQL is here is someone else's.
if [ ! -e /etc/postgresql-common/createcluster.d/provisioning.conf ]; then
  exit 0
fi

if [ "$VAR_DELETE_DATA" = true ]; then
  require_volumes /var/lib/postgresql
fi
locate_cluster
if [ -n "$MAJOR" ]; then
  remove_service "$UNIT"
  # The unit that stands for all clusters would stay active after its package has gone.
  systemctl stop postgresql || true
  rm -f "$ETC/conf.d/provisioning.conf" "$ETC/provisioning.hba"
  apt_remove postgresql "postgresql-$MAJOR"
  if [ "$VAR_DELETE_DATA" = true ]; then
    rm -rf "$ETC" "$LOGINS"
    # Empties the folder and keeps it, because it may be a mount point.
    if [ -d "$DATA" ]; then
      find "$DATA" -mindepth 1 -delete
    fi
  fi
fi
remove_private_rules
rm -f /etc/postgresql-common/createcluster.d/provisioning.conf
