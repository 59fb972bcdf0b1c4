# Restores the snapshot into scratch space, and prints its revision and size.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/unpack.sh
. ./shared/backup.sh

require_holders members
unpack "$PROVISIONING_BACKUP/trial"
snapshot_tool status "$PROVISIONING_BACKUP/trial/member/snap/db" --write-out table
rm -r "$PROVISIONING_BACKUP/trial"
