# Gets the app's image, and removes old ones. Each has a local tag of this app, so that no other cleaning removes it.

REPOSITORY=localhost/provisioning-app
# The running image and those before it, for a rollback with no download.
KEPT_IMAGES=3

# What decides which image a tag stands for. While it stays the same, the tag is not looked up again.
image_choice() {
  printf '%s\n' "$VAR_IMAGE" "$VAR_RELEASE" | sha256sum
}

# Sets ORIGIN to what names the image for good, and IMAGE to its local tag.
get_image() {
  if [ -n "$VAR_ARCHIVE" ]; then
    ORIGIN=archive@sha256:$(sha256sum <"$VAR_ARCHIVE" | cut -d' ' -f1)
  elif [ -n "${ROLLOUT_IMAGE:-}" ]; then
    ORIGIN=$ROLLOUT_IMAGE
  elif [ "$(sed -n 2p "$APP/current/origin" 2>/dev/null)" = "$(image_choice)" ]; then
    ORIGIN=$(head -n 1 "$APP/current/origin")
  else
    ORIGIN=$(pull "$VAR_IMAGE")
  fi
  IMAGE=$(local_tag "$ORIGIN")
  if has_image "$IMAGE"; then
    return 0
  fi
  if [ -n "$VAR_ARCHIVE" ]; then
    load_archive
  else
    pull "$ORIGIN" >/dev/null
  fi
}

local_tag() {
  echo "$REPOSITORY:$PROVISIONING_NAME.$(echo "${1##*:}" | cut -c 1-16)"
}

has_image() {
  docker image inspect --format '{{.Id}}' "$1" >/dev/null 2>&1
}

# pull REFERENCE: gives it a local tag, and prints REPOSITORY@DIGEST.
pull() (
  was_here=false
  if has_image "$1"; then
    was_here=true
  fi
  name=$(echo "${1%@*}" | sed 's|:[^/]*$||')
  if [ -n "$VAR_REGISTRY_PASSWORD" ]; then
    export DOCKER_CONFIG="$PWD/login"
    trap 'rm -rf "$DOCKER_CONFIG"' EXIT
    log_in "$name"
  fi
  echo "Pulling $1" >&2
  docker pull "$1" >pull.log || fail "$1 cannot be pulled"
  origin=$name@$(sed -n 's/^Digest: //p' pull.log)
  docker tag "$1" "$(local_tag "$origin")"
  if ! $was_here; then
    docker rmi "$1" >/dev/null
  fi
  echo "$origin"
)

# log_in NAME. Its first part is a registry if it looks like a host. Otherwise Docker takes its own.
log_in() (
  registry=$(echo "$1" | sed -En 's,^([^/]*[.:][^/]*|localhost)/.*,\1,p')
  said=$(printf %s "$VAR_REGISTRY_PASSWORD" | docker login --username "$VAR_REGISTRY_USERNAME" --password-stdin ${registry:+"$registry"} 2>&1) ||
    fail "The login to ${registry:-Docker Hub} failed: $(echo "$said" | tail -n 1)"
)

load_archive() (
  docker image ls --format '{{.Repository}}:{{.Tag}}' >tags-before
  docker load --quiet --input "$VAR_ARCHIVE" >load.log || fail "\`archive\` is not what \"docker save\" writes"
  names=$(sed -En 's/^Loaded image( ID)?: //p' load.log)
  # shellcheck disable=SC2086
  ids=$(docker image inspect --format '{{.Id}}' $names | sort -u)
  [ "$(echo "$ids" | wc -w)" = 1 ] || fail "\`archive\` must hold one image, and has $(echo "$names" | paste -sd' ')"
  docker tag "$ids" "$IMAGE"
  sed -n 's/^Loaded image: //p' load.log | grep -vxFf tags-before | xargs -r docker rmi >/dev/null
)

# trim_images [TAG]: keeps that image and the few that ran before it, or none.
trim_images() (
  : >kept-images
  if [ $# = 1 ]; then
    echo "$1" | cat - "$APP/images" 2>/dev/null | awk '!seen[$0]++' | head -n "$KEPT_IMAGES" >kept-images
    put_file_unwatched kept-images "$APP/images" >/dev/null
  fi
  for tag in $(docker image ls --format '{{.Repository}}:{{.Tag}}' "$REPOSITORY"); do
    if [ "${tag%.*}" = "$REPOSITORY:$PROVISIONING_NAME" ] && ! grep -qxF "$tag" kept-images; then
      docker rmi "$tag" >/dev/null || true
    fi
  done
)
