# Installs restic, and checks the schedule and the repository. It changes nothing that runs.
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh

if [ "$HAS_TIMER" = false ]; then
  command -v restic >/dev/null || fail 'Backups of local servers need restic on your PATH'
else
  if [ "$(id -u)" != 0 ] || [ ! -d /run/systemd/system ]; then
    fail "Backups need root and systemd, for their timer, and $SERVER does not give both"
  fi
  if [ -e "$LINK" ] && ! owns_timer; then
    fail "Another infra backs up this machine, from $(readlink "$LINK"). A machine has one timer for that"
  fi
  if ! command -v restic >/dev/null || ! command -v curl >/dev/null; then
    require_debian
    apt_install restic curl ca-certificates
  fi
  systemd-analyze calendar -- "$SCHEDULE" >/dev/null || fail "backups.schedule is not a calendar expression of systemd"
  schedule_gaps >gaps
  [ "$(cat gaps)" != '0 0' ] || fail "backups.schedule does not repeat"
fi
prepare_repository
