# Runs the app as a sandboxed service of its own user. shared/app/app.sh says what each function is for.
. ./shared/app/app.sh
. ./shared/network.sh

# Each version has a copy of the uploaded folder here, which the app can read and not change.
CODE=/opt/provisioning-apps/$PROVISIONING_NAME
DATA=/var/lib/$UNIT

prepare_runtime() {
  [ -d "$VAR_FOLDER" ] || fail "\`folder\` names a file. Put it in a folder, and name that"
  # shellcheck disable=SC2046
  apt_install $(cat packages)
  # shellcheck disable=SC2046
  require_volumes "$DATA" $(cat folders)
  if ! id "$UNIT" >/dev/null 2>&1; then
    useradd --system --user-group --home-dir "$DATA" --shell /usr/sbin/nologin "$UNIT"
  fi
  install -d -m 755 "${CODE%/*}"
  install -d -m 750 -g "$UNIT" "$CODE"
  for folder in "$DATA" $(cat folders); do
    own_folder "$folder"
  done
  if [ "$PROVISIONING_ROLE" = web ]; then
    # The app may listen on every address, and so could be reached around the proxy.
    keep_private "[::]:$FIRST_PORT-$LAST_PORT"
    reopen_old_ports
  else
    remove_private_rules
  fi
}

# Gives the app a folder that is new or empty. One on a kept volume may still have the app's user id of an earlier server.
own_folder() (
  if [ ! -d "$1" ] || [ -z "$(find "$1" -mindepth 1 -maxdepth 1 ! -name lost+found)" ]; then
    install -d -m 750 -o "$UNIT" -g "$UNIT" "$1"
  elif [ "$1" = "$DATA" ] && [ "$(stat -c %U "$1")" != "$UNIT" ]; then
    chown -R "$UNIT:" "$1"
  fi
)

# systemd needs the capability SYS_ADMIN for that, which is bit 21. A container may lack it.
can_filter_system_calls() (
  capabilities=$(awk '$1 == "CapBnd:" { print $2 }' /proc/self/status)
  [ $((0x$capabilities >> 21 & 1)) = 1 ]
)

describe_version() {
  cp environment "$1/environment"
  cp lib/run.sh "$1/run"
  chmod 700 "$1/run"
  (cd "$VAR_FOLDER" && find . -printf '%y %m %p %l\n' -type f -exec sha256sum {} +) | sort | sha256sum >"$1/code"
  printf 'exec ' | cat - shared/app/command >"$1/start"
  echo "$CODE" >"$1/code-folder"
  {
    printf '%s\n' "User=$UNIT" "Environment=HOME=$DATA DATA_DIRECTORY=$DATA" "ReadWritePaths=$DATA"
    sed 's/^/ReadWritePaths=/' folders
    cat lib/sandbox.conf limits
    if can_filter_system_calls; then
      cat lib/system-calls.conf
    fi
  } >"$1/properties"
  {
    version_unit_head
    cat "$1/properties"
    cat <<END
WorkingDirectory=$CODE/%i/code
Environment=HOST=127.0.0.1 PORT=%i
EnvironmentFile=$APP/%i/environment
ExecStart=/bin/sh $CODE/%i/start
TimeoutStopSec=$(stop_seconds)

[Unit]
RequiresMountsFor=$DATA $(paste -sd' ' folders)
END
  } >"$1/unit"
}

# copy_code NAME
copy_code() {
  rm -rf "${CODE:?}/$1"
  install -d -m 755 "$CODE/$1"
  cp -RP --preserve=mode "$VAR_FOLDER" "$CODE/$1/code"
}

add_version() {
  copy_code "$1"
  install -m 644 "$APP/$1/start" "$CODE/$1/start"
  sync --file-system "$CODE"
}

remove_version() {
  rm -rf "${CODE:?}/$1"
}

tidy_runtime() {
  find "$CODE" -mindepth 1 -maxdepth 1 ! -name "$(current_port)" -exec rm -rf {} +
  # Looks at sizes and times, since reading a large app's files would take too long.
  watch_command 'its code' "find $CODE/$(current_port) -printf '%p %y %m %U %s %T@\\n' | sort | sha256sum"
}
