#!/bin/sh
# run COMMAND…                     runs a command in a new container with this version's image, environment and volumes
# run --as NAME COMMAND…           the same, in a container of that name
# run --serve NAME [PUBLISHED]     runs the app itself
set -eu
cd "$(dirname "$0")"
# Docker's env file cannot hold a line break. It names such variables, and Docker takes them from here.
# shellcheck source=/dev/null
. ./multi-line.env

name='' flags=''
if [ "${1:-}" = --serve ]; then
  name=$2
  flags=${3:+--publish $3}
  eval "set -- $(cat command)"
elif [ "${1:-}" = --as ]; then
  name=$2
  shift 2
elif [ -t 0 ] && [ -t 1 ]; then
  flags='--interactive --tty'
else
  flags=--interactive
fi
if [ -n "$name" ]; then
  # An interrupted run may have left its container.
  docker rm --force "$name" >/dev/null 2>&1 || true
fi
# The file `options` holds quoted shell words, and `code` the image.
eval "set -- $(cat options) $(cat code) \"\$@\""
# The output goes to whoever runs this, which for the app is the journal.
# shellcheck disable=SC2086
exec docker run --rm --pull never --log-driver none --env-file env.list ${name:+--name "$name"} $flags "$@"
