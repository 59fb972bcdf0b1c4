# Has Redis send a snapshot, as it would to a replica.
REDISCLI_AUTH=$VAR_PASSWORD redis-cli -p "$VAR_PORT" --rdb "$PROVISIONING_BACKUP/dump.rdb"
redis-check-rdb "$PROVISIONING_BACKUP/dump.rdb"
