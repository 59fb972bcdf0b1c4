# Leaves the snapshot as Redis's only data. install.sh then starts it from there.
. ./shared/system/all.sh
. ./shared/volume.sh

DATA=/var/lib/redis
require_volumes "$DATA"
# Copies it before anything is stopped, since the disk may have no room.
put_file_unwatched "$PROVISIONING_BACKUP/dump.rdb" "$DATA/restored.rdb" 640 redis:redis >/dev/null
systemctl stop redis-server
rm -rf "$DATA/appendonlydir" "$DATA/appendonly.aof"
mv "$DATA/restored.rdb" "$DATA/dump.rdb"
