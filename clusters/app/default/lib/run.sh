#!/bin/sh
# run COMMAND…                     runs a command in a new container with this version's image, environment and volumes
# run --as NAME COMMAND…           the same, after removing what an interrupted run has left under that name
# run --serve NAME [PUBLISHED]     runs the app itself
set -eu
cd "$(dirname "$0")"
# Docker's env file cannot hold a line break. It names such variables, and Docker takes them from here.
# shellcheck source=/dev/null
. ./multi-line.env

flags=--interactive
if [ -t 0 ] && [ -t 1 ]; then
  flags='--interactive --tty'
fi
case ${1:-} in
  --as | --serve) docker rm --force "$2" >/dev/null 2>&1 || true ;;
esac
case ${1:-} in
  --as) flags="--name $2" && shift 2 ;;
  --serve) flags="--name $2 ${3:+--publish $3}" && eval "set -- $(cat command)" ;;
esac
# Its output goes to whoever runs this, which for the app is the journal.
eval "exec docker run --rm --pull never --log-driver none --env-file env.list $flags $(cat options) $(cat code)" '"$@"'
