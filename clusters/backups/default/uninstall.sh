# The repository is left as it is.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh

if [ "$HAS_TIMER" = true ] && [ -d /run/systemd/system ] && { owns_timer || [ ! -e "$LINK" ]; }; then
  remove_service provisioning-backups.timer
  systemctl stop provisioning-backups.service 2>/dev/null || true
  rm -f /etc/systemd/system/provisioning-backups.* "$LINK"
  systemctl daemon-reload
fi
