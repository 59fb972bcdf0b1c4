# Services under systemd. Needs base.sh and files.sh.

SERVICE_STAMPS=/var/lib/provisioning-services/v1

# Forgets which files a service last got, if one of them has changed since. The service may have loaded that edit, so
# putting the file back is not enough. This runs as an install begins, before it has overwritten the evidence.
forget_edited_files() (
  for stamp in "$SERVICE_STAMPS"/*/*; do
    if [ -w "$stamp" ] && ! grep '  /' "$stamp" | sha256sum --check --status 2>/dev/null; then
      rm -f "$stamp"
    fi
  done
)
[ "${PROVISIONING_WATCH:-/dev/null}" = /dev/null ] || forget_edited_files

# start_after_network UNIT: for a service that binds an address which may come late in the boot.
start_after_network() {
  printf '%s\n' '[Unit]' Wants=network-online.target After=network-online.target StartLimitIntervalSec=0 \
    '[Service]' Restart=on-failure RestartSec=2s |
    put_file - "/etc/systemd/system/${1%.service}.service.d/provisioning-network.conf"
}

# start_only_with UNIT FILE: call it before apt_install. Debian enables what it installs, so if the script gets no
# further, the next boot would start the service without your configuration.
start_only_with() {
  printf '%s\n' '[Unit]' "ConditionPathExists=$2" |
    put_file - "/etc/systemd/system/${1%.service}.service.d/provisioning-configured.conf"
}

# ensure_service UNIT restart|reload [FILE…]: enables and starts it, and restarts or reloads it if the files differ
# from those that it last got. That is noted only afterwards, so the next run makes up for an interrupted one.
# Call it once with each verb where some files need a restart and others only a reload. It watches the unit and the files.
ensure_service() (
  unit=${1%.service} verb=$2
  shift 2
  stamp=$SERVICE_STAMPS/$unit/$verb
  digest=$(sha256sum -- /dev/null "$@")
  watch_unit "$unit"
  for file; do
    case $file in /*) watch_path "$file" ;; esac
  done
  systemctl is-enabled --quiet "$unit" || systemctl enable --quiet --no-reload "$unit"
  systemctl daemon-reload
  if ! systemctl is-active --quiet "$unit"; then
    systemctl reset-failed "$unit" 2>/dev/null || true
    verb=restart
  elif [ "$digest" = "$(cat "$stamp" 2>/dev/null)" ]; then
    exit 0
  fi
  rm -f "$stamp"
  echo "Running systemctl $verb $unit"
  if ! systemctl "$verb" "$unit"; then
    journalctl --unit "$unit" --lines 20 --no-pager --output cat >&2 || true
    fail "$unit failed to $verb"
  fi
  printf '%s\n' "$digest" | put_file_unwatched - "$stamp" 600 >/dev/null
)

# keep_running UNIT: enables, starts and watches it, and never restarts it. It is quick where there is nothing to do.
keep_running() {
  watch_unit "${1%.service}"
  if [ "$(systemctl show --property ActiveState,UnitFileState,NeedDaemonReload --value "$1" | sort | xargs)" = 'active enabled no' ]; then
    return 0
  fi
  systemctl enable --quiet --no-reload "$1"
  systemctl daemon-reload
  systemctl reset-failed "$1" 2>/dev/null || true
  if ! systemctl start "$1"; then
    journalctl --unit "$1" --lines 20 --no-pager --output cat >&2 || true
    fail "$1 failed to start"
  fi
}

# remove_service UNIT: stops and disables it, and removes what the helpers above wrote.
remove_service() (
  unit=${1%.service}
  if [ "$(systemctl show --property LoadState --value "$unit")" != not-found ]; then
    systemctl disable --quiet --now "$unit"
  fi
  rm -rf "${SERVICE_STAMPS:?}/$unit" "/etc/systemd/system/$unit.service.d"/provisioning-*.conf
  rmdir "/etc/systemd/system/$unit.service.d" 2>/dev/null || true
  systemctl daemon-reload
)
