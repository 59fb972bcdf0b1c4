said=$(redis-check-rdb "$PROVISIONING_BACKUP/dump.rdb" 2>&1) || {
  printf '%s\n' "$said"
  exit 1
}
printf '%s\n' "$said" | grep 'keys read'
