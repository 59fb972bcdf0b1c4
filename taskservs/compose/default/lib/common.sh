# shellcheck disable=SC2034
. ./shared/system/all.sh
. ./shared/volume.sh

# Only root may enter it. So the files in it can be readable to all, as a container with another user needs them.
ROOT=/var/lib/compose/$PROVISIONING_NAME
PROJECT=$ROOT/project
STATE=$ROOT/state
# The paths that have changed since their containers were last started.
CHANGED=$STATE/changed

UNIT=provisioning-compose-$PROVISIONING_NAME
LOG_UNIT=$UNIT@containers
RUNTIME=/run/$UNIT

# Compose allows neither capitals nor dots.
PROJECT_NAME=$(printf '%s' "$PROVISIONING_NAME" | tr 'A-Z.' 'a-z-')
PROJECT_LABEL=com.docker.compose.project=$PROJECT_NAME

# containers [FORMAT]: prints a line for each of the project's containers, but those of `compose run`. Default: its name.
containers() (
  format='{{.Names}}'
  docker ps --all --filter "label=$PROJECT_LABEL" --filter label=com.docker.compose.oneoff=False --format "${1:-$format}"
)
