# Unpacks the snapshot, and then stops this node with its API server and its etcd.
# shellcheck source-path=SCRIPTDIR/..
. ./lib/common.sh
. ./lib/containers.sh
. ./backup/snapshot.sh

# shellcheck disable=SC2046
require_volumes $(data_folders)
unpack "$UNPACKED"
# Disabled too, so that a reboot cannot start the old data beside members that are restored already.
systemctl disable --quiet --now kubelet
stop_containers workload_containers
# The control plane is killed, since an API server whose etcd has ended would only wait.
kill_containers all_containers
