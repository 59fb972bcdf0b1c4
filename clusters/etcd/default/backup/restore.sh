# Puts the unpacked snapshot in place, now that all members have stopped. install.sh then starts them together.
# shellcheck source-path=SCRIPTDIR/..
. ./lib/etcd.sh
. ./lib/member.sh

# A reboot since before-restore.sh would have left etcd trying to start, in an empty folder.
stop_member
set_aside "$DATA"
mv "$VAR_DATA_DIR/restoring" "$DATA"
