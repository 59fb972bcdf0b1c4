# The unit that starts the project at each boot, and the one that copies its containers' output to the journal.

SYSTEMD=/etc/systemd/system
# While it exists, the unit leaves the containers alone. Another `up` would run the one-shot services twice.
JUST_STARTED=$RUNTIME.started

project_unit() {
  start="/bin/sh -c 'test -e $JUST_STARTED || exec $ROOT/compose up --detach --no-build --no-recreate'"
  cat <<END
[Unit]
Description=The Compose project $PROVISIONING_NAME
# With Requires=, a restart of Docker would restart the containers.
Wants=docker.service network-online.target $LOG_UNIT.service
After=docker.service network-online.target
StartLimitIntervalSec=0

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=$start
ExecReload=$start
ExecStop=$ROOT/compose stop
TimeoutStartSec=$VAR_HEALTH_TIMEOUT
TimeoutStopSec=10min
Restart=on-failure
RestartSec=10s

[Install]
WantedBy=multi-user.target
END
}

log_unit() {
  cat <<END
[Unit]
Description=The output of the Compose project $PROVISIONING_NAME
PartOf=$UNIT.service
After=docker.service $UNIT.service

[Service]
ExecStart=/bin/sh $STATE/follow-logs.sh $ROOT/compose $RUNTIME.position
SyslogIdentifier=$PROVISIONING_NAME
Restart=always
RestartSec=2s
END
}

# Also stops the copying of logs, which does not follow a container that is replaced. It catches up as the script ends.
put_units() {
  put_file files/follow-logs.sh "$STATE/follow-logs.sh"
  project_unit | put_file - "$SYSTEMD/$UNIT.service"
  log_unit | put_file - "$SYSTEMD/$UNIT@.service"
  systemctl daemon-reload
  trap 'rm -f "$JUST_STARTED"; systemctl --no-block start "$LOG_UNIT"' EXIT
  systemctl stop "$LOG_UNIT"
  # A start that keeps failing since the boot would get in the way.
  if [ "$(systemctl is-active "$UNIT")" = activating ]; then
    systemctl stop "$UNIT"
  fi
}

enable_units() {
  touch "$JUST_STARTED"
  ensure_service "$UNIT" reload
  rm "$JUST_STARTED"
}

remove_units() {
  remove_service "$UNIT"
  if [ -e "$SYSTEMD/$UNIT@.service" ]; then
    systemctl stop "$LOG_UNIT"
  fi
  rm -f "$SYSTEMD/$UNIT.service" "$SYSTEMD/$UNIT@.service" "$RUNTIME.position"
  systemctl daemon-reload
}
