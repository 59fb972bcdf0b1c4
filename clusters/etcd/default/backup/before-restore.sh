# Unpacks the snapshot, and then takes this member out of service. Its data is moved away now, so that a reboot cannot
# start it beside members that are restored already.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/unpack.sh
. ./lib/member.sh

require_volumes "$VAR_DATA_DIR"
unpack "$VAR_DATA_DIR/restoring"
chown -R etcd:etcd "$VAR_DATA_DIR/restoring"
stop_member
set_aside "$DATA"
