# Runs the app as a Docker container. shared/app/app.sh says what each function is for.
. ./shared/app/app.sh
# shellcheck source-path=SCRIPTDIR/..
. ./lib/images.sh

prepare_runtime() {
  # shellcheck disable=SC2046
  require_volumes $(cat folders)
  get_image
}

describe_version() {
  cp env.list multi-line.env shared/app/command "$1"
  cp lib/run.sh "$1/run"
  chmod 700 "$1/run"
  echo "$IMAGE" >"$1/code"
  printf '%s\n' "$ORIGIN" "$(image_choice)" >"$1/origin"
  sed "s/@NAME@/$PROVISIONING_NAME/g" volumes | cat - options >"$1/options"
  {
    version_unit_head
    cat <<END
ExecStart=$APP/%i/run --serve $UNIT.%i $(published_port)
ExecStop=-/bin/sh -c 'docker stop -t $(stop_seconds) $UNIT.%i >/dev/null 2>&1'
ExecStopPost=-/bin/sh -c 'docker rm --force $UNIT.%i >/dev/null 2>&1'
TimeoutStopSec=$(($(stop_seconds) + 10))
SuccessExitStatus=137 143

[Unit]
Wants=docker.service
After=docker.service
$(sed 's/.*/RequiresMountsFor=&/' folders)
END
  } >"$1/unit"
}

published_port() {
  if [ "$PROVISIONING_ROLE" = web ]; then
    echo "127.0.0.1:%i:$VAR_PORT"
  fi
}

add_version() {
  :
}

remove_version() {
  :
}

tidy_runtime() {
  trim_images "$IMAGE"
  output image "$ORIGIN"
}
