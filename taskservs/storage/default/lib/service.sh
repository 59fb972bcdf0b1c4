# The service `storage`, which runs mount-late.sh.

SERVICE=provisioning-storage
SERVICE_FILE=/etc/systemd/system/$SERVICE.service
SCRIPTS=/usr/local/lib/provisioning-storage

start_service() {
  put_file mount-late.sh "$SCRIPTS/mount-late.sh"
  put_file "$SERVICE.service" "$SERVICE_FILE"
  ensure_service "$SERVICE" restart "$SERVICE_FILE" "$SCRIPTS/mount-late.sh"
}

# Keeps the service while another install of this package has volumes.
remove_unused_service() {
  if grep -q '^[^#].*,x-provisioning ' /etc/fstab; then
    return 0
  fi
  remove_service "$SERVICE"
  rm -rf "$SERVICE_FILE" "$SCRIPTS"
}
