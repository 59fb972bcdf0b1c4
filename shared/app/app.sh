# What the packages app and systemd-app share. Each has a lib/runtime.sh, which loads this file and defines:
#
#   prepare_runtime       gets the software and the app's code onto the server
#   describe_version DIR  writes the files that say what runs: `unit`, `run` and others. None may hold its port
#   add_version PORT      does what else a version needs before it starts
#   remove_version PORT   undoes that
#   tidy_runtime          removes what no version needs any more
#
# A version is one running copy of the app. It is named after the loopback port on which it listens:
#
#   $APP/PORT/       its files, and the proxy's routes to it. Its unit is app-NAME@PORT
#   $APP/current     a link to the one that serves, also after a boot
. ./shared/system/all.sh
. ./shared/retry.sh
. ./shared/volume.sh
. ./shared/https/https.sh
. ./shared/app/proxy.sh
. ./shared/app/versions.sh

APPS=/var/lib/provisioning-apps
APP=$APPS/$PROVISIONING_NAME
UNIT=app-$PROVISIONING_NAME

install_app() {
  prepare_release
  if [ "$PROVISIONING_ROLE" != web ]; then
    leave_proxy
  fi
  install -d -m 700 "$APPS" "$APP"

  # An install that was cut short may have left a second version running.
  if has_other_versions; then
    update_routes
    retire_other_versions
  fi
  if [ -n "${PROVISIONING_REPAIR:-}" ] || ! is_current next || ! is_healthy "$(current_port)" >/dev/null 2>&1; then
    start_version next
  fi
  serve_current
  watch_path "$APP/current/" "/etc/systemd/system/$UNIT@$(current_port).service"
  tidy_runtime
  if [ "$PROVISIONING_ROLE" = web ]; then
    keep_certificates "$PROXY_UNIT" acme-domains shared/app/peers
  fi
  output url "$(cat shared/app/url)"
}

# before_rollout calls this too, so that what would stop the install is refused before release_command has run.
prepare_release() {
  require_debian
  if [ "$PROVISIONING_ROLE" = web ]; then
    prepare_proxy
  fi
  prepare_runtime
  describe_next
}

# Writes the version that the settings ask for into the folder `next`.
describe_next() {
  rm -rf next
  mkdir -m 700 next
  describe_version next
  # What release_command depends on. Other changes, such as of `domains`, do not run it again.
  { printf '%s\n' "$VAR_RELEASE" "$VAR_RELEASE_COMMAND" "$VAR_ENV" && cat next/code; } | sha256sum >next/release
}

# How long a version has to exit after SIGTERM. A web version has no requests left by then.
stop_seconds() {
  if [ "$PROVISIONING_ROLE" = web ]; then
    echo 10
  else
    echo $((VAR_DRAIN_TIMEOUT + 1))
  fi
}

# True if there is a release_command, and this server does not run the release in `next` already.
is_release_command_due() {
  [ -s shared/app/release-command ] && ! cmp -s next/release "$APP/current/release"
}

# run_release_command NAME: NAME is for its container or unit.
run_release_command() (
  name=$1
  eval "set -- $(cat shared/app/release-command)"
  sh next/run --as "$name" "$@" || fail "release_command exited with $?"
)

# Sends all new requests to the current version, and ends the others once they have answered theirs.
serve_current() {
  app_unit | put_file - "/etc/systemd/system/$UNIT.service"
  keep_running "$UNIT"
  if [ "$PROVISIONING_ROLE" = web ]; then
    join_proxy
  fi
  retire_other_versions
}

# The unit that `service` commands and the boot use. Stopping it stops every version.
app_unit() {
  cat <<END
[Unit]
Description=The app $PROVISIONING_NAME

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'systemctl start --no-block "$UNIT@\$\$(readlink $APP/current).service"'

[Install]
WantedBy=multi-user.target
END
}

# The lines that every version's unit has. The proxy stops before it at a shutdown, and so lets requests end.
version_unit_head() {
  cat <<END
[Unit]
Description=A version of the app $PROVISIONING_NAME
PartOf=$UNIT.service
Wants=network-online.target
After=$UNIT.service network-online.target
Before=$PROXY_UNIT.service
StartLimitIntervalSec=0

[Service]
Restart=always
RestartSec=2s
SyslogIdentifier=$UNIT
END
}

uninstall_app() {
  leave_proxy
  rm -f "$APP/current"
  retire_other_versions
  remove_service "$UNIT"
  rm -rf "/etc/systemd/system/$UNIT.service" "$APP"
  rmdir "$APPS" 2>/dev/null || true
  systemctl daemon-reload
}

# The health check. It goes through the proxy, as a client does.
check_app() (
  if [ "$PROVISIONING_ROLE" != web ]; then
    is_healthy "$(current_port)"
  elif [ -s shared/https/domains ]; then
    # --insecure is needed because the certificate may be yet to come.
    ask_for_health "https://$(own_host)" --insecure --resolve "$(own_host):443:127.0.0.1"
  else
    ask_for_health http://127.0.0.1
  fi
)

# The action `exec`.
run_in_app() {
  [ -n "$VAR_RUN" ] || fail "Name the command: --var run='COMMAND'"
  [ -e "$APP/current" ] || fail "No version of $PROVISIONING_NAME runs on $PROVISIONING_HOSTNAME"
  "$APP/current/run" sh -c "$VAR_RUN"
}
