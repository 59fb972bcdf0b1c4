# shellcheck source-path=SCRIPTDIR
. ./lib/etcd.sh

umask 077
file=$PROVISIONING_FETCH/etcd-$(date -u +%Y%m%dT%H%M%SZ).db
etcdctl_at "$LOCAL_URL" snapshot save "$file" >snapshot.log 2>&1 || fail "$(cat snapshot.log)"
snapshot_tool status "$file" --write-out table
