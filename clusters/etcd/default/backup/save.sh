# shellcheck source-path=SCRIPTDIR/..
. ./lib/etcd.sh

etcdctl_at "$LOCAL_URL" snapshot save "$PROVISIONING_BACKUP/etcd.db"
