#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./lib/common.sh
. ./lib/containers.sh
. ./lib/folder.sh
. ./lib/health.sh
. ./lib/settings.sh
. ./lib/units.sh

install_compose() {
  if docker compose version >/dev/null 2>&1; then
    return 0
  fi
  # On Ubuntu, docker-compose is version 1.
  if grep -qx ID=ubuntu /etc/os-release; then
    apt_install docker-compose-v2
  else
    apt_install docker-compose
  fi
}

check_project() {
  if ! services=$(sh "$PWD/staged/compose" config --services); then
    fail 'Compose refuses the project. Nothing was changed.'
  fi
  if [ -z "$services" ]; then
    fail 'The project has no service to run. If all of them are in profiles, name those in the variable profiles.'
  fi
}

require_debian
require_volumes "$ROOT"
install_compose
refuse_foreign_project
stage_settings
list_upload
check_project
load_archive

install -d -m 700 "$ROOT" "$STATE"
touch "$CHANGED"
start_only_with_volumes "$UNIT" "$ROOT"
put_project
put_settings
put_units
note_images
create_containers
stop_stale_containers
start_and_wait
enable_units
remove_old_images
rm -rf staged

output folder "$PROJECT"
output software_version "$(docker compose version --short | sed 's/[-~+].*//')"
