# Starts a version beside the one that serves, and ends those that no longer do. app.sh says what a version is.

FIRST_PORT=20000
LAST_PORT=20999
# A worker counts as healthy once it has run for this many seconds.
WORKER_SECONDS=5

current_port() {
  readlink "$APP/current"
}

# Prints the ports of the versions that are not the current one, also of one that has lost its folder.
other_ports() (
  for path in "$APP"/[0-9]* "/etc/systemd/system/$UNIT"@[0-9]*.service; do
    if [ -e "$path" ]; then
      basename "${path##*@}" .service
    fi
  done | sort -u | grep -vxF "$(current_port || echo none)" || true
)

has_other_versions() {
  [ -n "$(other_ports)" ]
}

# is_current DIR: true if the current version is the one that the folder describes.
is_current() {
  diff --recursive --brief --exclude=routes "$1" "$APP/current/" >/dev/null 2>&1 &&
    cmp -s "$1/unit" "/etc/systemd/system/$UNIT@$(current_port).service"
}

free_port() (
  port=$FIRST_PORT
  while [ -n "$(find "$APPS" /etc/systemd/system -maxdepth 2 \( -name "$port" -o -name "app-*@$port.service" \))" ] ||
    [ -n "$(ss -Hltn "sport = :$port")" ]; do
    port=$((port + 1))
    [ "$port" -le "$LAST_PORT" ] || fail "No port from $FIRST_PORT to $LAST_PORT is free"
  done
  echo "$port"
)

# The name that health checks ask for. Many frameworks refuse any name but their own.
own_host() {
  { sed 's/^\*/www/' shared/https/domains && echo localhost; } | head -n 1
}

# ask_for_health BASE_URL [CURL_OPTION…]
ask_for_health() (
  url=$1$VAR_HEALTH_PATH
  shift
  curl -q -fsS --globoff --noproxy '*' --max-time 10 --output /dev/null "$@" "$url"
)

# main_process PORT: prints 0 if that version is not running.
main_process() {
  systemctl show --property MainPID --value "$UNIT@$1"
}

answers() (
  scheme=http
  if [ -s shared/https/domains ]; then
    scheme=https
  fi
  ask_for_health "http://127.0.0.1:$1" --header "Host: $(own_host)" --header "X-Forwarded-Proto: $scheme"
)

is_healthy() {
  if [ "$(main_process "$1")" = 0 ]; then
    echo "$UNIT@$1 is not running" >&2
    return 1
  fi
  [ "$PROVISIONING_ROLE" != web ] || answers "$1"
}

# why_unhealthy PORT: waits for a new version. Prints nothing once it is healthy, and else why it is not.
why_unhealthy() (
  started=$(date +%s)
  process=$(main_process "$1")
  while [ -d "/proc/$process" ]; do
    seconds=$(($(date +%s) - started))
    if [ "$PROVISIONING_ROLE" != web ]; then
      [ "$seconds" -le "$WORKER_SECONDS" ] || exit 0
    elif said=$(answers "$1" 2>&1); then
      exit 0
    elif [ "$seconds" -ge "$VAR_START_TIMEOUT" ]; then
      echo "it did not answer $VAR_HEALTH_PATH within $VAR_START_TIMEOUT seconds ($said)"
      exit 0
    fi
    sleep 0.1
  done
  echo 'it exited'
)

# start_version DIR: makes the folder the current version, once that is healthy. Otherwise it fails, and all is as before.
start_version() (
  apt_install iproute2
  old=$(current_port || true)
  port=$(free_port)
  cp -a "$1" "$APP/$port"
  add_version "$port"
  put_file_unwatched "$1/unit" "/etc/systemd/system/$UNIT@$port.service" >/dev/null
  systemctl daemon-reload
  if [ "$VAR_OVERLAP" = false ] && [ -n "$old" ]; then
    stop_version "$old"
  fi
  echo "Starting the new version as $UNIT@$port"
  cursor=$(journalctl --quiet --lines 1 --output export | sed -n 's/^__CURSOR=//p')
  systemctl start "$UNIT@$port" || true
  reason=$(why_unhealthy "$port")
  if [ -n "$reason" ]; then
    retire_other_versions
    journalctl --sync
    journalctl --quiet --no-pager --output cat ${cursor:+"--cursor=$cursor"} "_SYSTEMD_UNIT=$UNIT@$port.service" | tail -n 20 >&2
    if [ -n "$old" ]; then
      systemctl start "$UNIT@$old" || true
    fi
    fail "The new version is not used, since $reason. Its last lines are above."
  fi
  if [ "$PROVISIONING_ROLE" = web ]; then
    routes_to "$port" >"$APP/$port/routes"
  fi
  # This one rename decides which version runs and is routed to after a crash.
  sync "$APP/$port"/*
  ln -sfn "$port" "$APP/current.new"
  mv -fT "$APP/current.new" "$APP/current"
)

stop_version() {
  if [ "$(systemctl show --property LoadState --value "$UNIT@$1")" != not-found ]; then
    systemctl stop "$UNIT@$1"
    systemctl reset-failed "$UNIT@$1" 2>/dev/null || true
  fi
}

# Waits up to drain_timeout for their requests and WebSockets to end, then stops and removes them.
retire_other_versions() (
  for port in $(other_ports); do
    deadline=$(($(date +%s) + VAR_DRAIN_TIMEOUT))
    while sleep 0.1 && [ -n "$(ss -Htn state established "dst 127.0.0.1:$port")" ] && [ "$(date +%s)" -lt "$deadline" ]; do :; done
    stop_version "$port"
    remove_version "$port"
    rm -rf "/etc/systemd/system/$UNIT@$port.service" "${APP:?}/$port"
  done
)
