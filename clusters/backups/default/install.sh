# shellcheck source-path=SCRIPTDIR
. ./prepare.sh
. ./lib/job.sh

note_since
if [ "$HAS_TIMER" = false ]; then
  exit 0
fi
ln -sfn "$PWD" "$LINK"
watch_command 'the link to its files' "readlink $LINK"
put_file - /etc/systemd/system/provisioning-backups.service <<END
[Unit]
Description=Saves this server's data
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=oneshot
Environment=BACKUP_COMMAND=timer HOME=/root
ExecStart=/bin/sh -c 'cd -P $LINK && exec sh lib/agent.sh'
SyslogIdentifier=backups
Nice=10
IOSchedulingPriority=7
END
put_file - /etc/systemd/system/provisioning-backups.timer <<END
[Unit]
Description=Saves this server's data on schedule

[Timer]
OnCalendar=$SCHEDULE
AccuracySec=1s
Persistent=true

[Install]
WantedBy=timers.target
END
ensure_service provisioning-backups.timer restart /etc/systemd/system/provisioning-backups.timer
