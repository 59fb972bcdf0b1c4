# Brings the containers in line with the project. Compose recreates those whose definition or image has changed. This
# adds what it overlooks.

compose() {
  "$ROOT/compose" --ansi never --progress plain "$@"
}

refuse_foreign_project() {
  folder=$(containers '{{.Label "com.docker.compose.project.working_dir"}}' |
    awk -v own="$PROJECT/" 'index($0 "/", own) != 1 { print; exit }')
  if [ -n "$folder" ]; then
    fail "Another Compose project named $PROJECT_NAME runs here, from $folder. Take it down, or give this taskserv another name."
  fi
}

load_archive() {
  if [ -z "$VAR_ARCHIVE" ]; then
    return 0
  fi
  for file in "$VAR_ARCHIVE" "$VAR_ARCHIVE"/*; do
    if [ -f "$file" ] && ! docker load --quiet --input "$file"; then
      fail "Docker cannot load ${file##*/} of the variable archive. It must be a file that \"docker save\" wrote."
    fi
  done
}

# Notes the images in use, for remove_old_images.
note_images() {
  containers | xargs -r docker inspect --type container --format '{{.Image}}' >>"$STATE/images"
}

# Removes the project's earlier images whose tag a newer one has taken. Docker refuses for one that is in use.
remove_old_images() {
  docker images --quiet --no-trunc --filter dangling=true | grep -xFf "$STATE/images" |
    xargs -r docker rmi >/dev/null 2>&1 || true
  rm -f "$STATE/images"
}

# Pulls and builds what is needed, and only then replaces the containers that have changed. It starts none.
create_containers() {
  compose up --no-start --build --quiet-pull --remove-orphans || fail 'Compose cannot create the containers'
  compose config --services >staged/services
  # Compose leaves the services of a profile that was turned off.
  containers '{{.Names}} {{.Label "com.docker.compose.service"}}' | while read -r container service; do
    if ! grep -qxF -e "$service" staged/services; then
      docker stop "$container" >/dev/null
      docker rm "$container" >/dev/null
      echo "Removed $container"
    fi
  done
  recreate_for_copied_files
}

# Compose copies a config or secret that has no file into a container as it creates it, and overlooks a later change.
recreate_for_copied_files() {
  compose config >staged/config.yaml
  (
    DOT_ENV_HASH=$(grep '/\.env$' staged/hashes || true)
    export DOT_ENV_HASH
    # shellcheck source=/dev/null
    . staged/env
    awk -f lib/inline.awk staged/config.yaml
  ) | sort >staged/copied
  if [ -e "$STATE/copied" ]; then
    for service in $(comm -13 "$STATE/copied" staged/copied | cut -d ' ' -f 1 | sort -u); do
      compose up --no-start --no-deps --force-recreate -- "$service"
    done
  fi
  put_file_unwatched staged/copied "$STATE/copied" 600 >/dev/null
}

# mounts_changed_path CONTAINER: true if it mounts a path in CHANGED, a folder above one, or a link to either.
mounts_changed_path() {
  docker inspect --type container --format '{{range .Mounts}}{{println .Source}}{{end}}' "$1" | sed '/^$/d' >staged/mounts
  xargs -r -d '\n' realpath -m -- <staged/mounts >staged/resolved
  cat staged/mounts staged/resolved | ROOT=$ROOT CHANGED=$CHANGED awk '
    index($0, ENVIRON["ROOT"] "/") == 1 { mounted[$0 "/"] = 1 }
    END {
      while ((getline path <ENVIRON["CHANGED"]) > 0) for (mount in mounted) if (index(path "/", mount) == 1) exit 0
      exit 1
    }'
}

# stop_with_guests CONTAINER: also stops those that use its network, which they would lose as it starts again.
stop_with_guests() (
  id=$(docker inspect --type container --format '{{.ID}}' "$1")
  containers | xargs docker inspect --type container --format '{{.HostConfig.NetworkMode}} {{.ID}}' |
    sed -n "s/^container:$id //p" | xargs docker stop "$1" >/dev/null
)

# Stops the containers that need a new start. A running one keeps seeing a mounted file that has been replaced.
stop_stale_containers() {
  containers '{{.Names}} {{.State}} {{.Status}}' | while read -r container condition; do
    case $condition in
      created* | exited*) continue ;;
      paused* | *'(unhealthy)') reason='it is not healthy' ;;
      *)
        if ! mounts_changed_path "$container"; then
          continue
        fi
        reason='a file that it mounts has changed'
        ;;
    esac
    echo "Restarting $container: $reason"
    stop_with_guests "$container"
  done
  : >"$CHANGED"
}
