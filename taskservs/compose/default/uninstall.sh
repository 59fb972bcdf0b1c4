#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/folder.sh
. ./lib/units.sh

# Goes by Compose's labels, so that it works also where the project's files are broken.
remove_containers() {
  for container in $(docker ps --all --quiet --filter "label=$PROJECT_LABEL"); do
    docker stop "$container" >/dev/null
    docker rm --volumes="$VAR_DELETE_DATA" "$container" >/dev/null
  done
  for network in $(docker network ls --quiet --filter "label=$PROJECT_LABEL"); do
    # Docker says so, and keeps it, if a container of another project has joined it.
    docker network rm "$network" >/dev/null || true
  done
  if [ "$VAR_DELETE_DATA" = true ]; then
    docker volume ls --quiet --filter "label=$PROJECT_LABEL" | xargs -r docker volume rm >/dev/null
  fi
}

require_debian
require_volumes "$ROOT"
remove_units
# Without this folder, the install was refused before it changed anything, and a project of this name is someone else's.
if [ ! -d "$STATE" ]; then
  exit 0
fi
if command -v docker >/dev/null; then
  remove_containers
fi
if [ "$VAR_DELETE_DATA" = true ]; then
  # The folder, or one in it, may be a mount point, which is emptied and stays.
  find "$ROOT" -mindepth 1 -depth ! -type d -delete
  find "$ROOT" -depth -type d -exec rmdir {} + 2>/dev/null || true
else
  if [ -e "$PATHS" ]; then
    drop_paths /dev/null
  fi
  rm -rf "$ROOT/compose" "$ROOT/env" "$ROOT/secrets" "$ROOT/secrets.yaml" "$STATE"
  rmdir "$PROJECT" "$ROOT" 2>/dev/null || true
fi
