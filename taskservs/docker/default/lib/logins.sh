# Root's logins to registries. Those that were made by hand are left alone.

# It has a file for each registry, with a hash of the login that Docker last accepted.
LOGINS=$STATE/logins

# has_login REGISTRY
has_login() {
  case $1 in
    docker.io | index.docker.io) grep -qsF '"https://index.docker.io/v1/"' "$DOCKER_CONFIG/config.json" ;;
    *) grep -qsF "\"$1\"" "$DOCKER_CONFIG/config.json" ;;
  esac
}

# log_in REGISTRY USERNAME PASSWORD: asks the registry only if something has changed, so that other updates do not need it.
log_in() (
  echo "$1" >>logins.wanted
  # A label can have no colon.
  watch_command "the login to $(echo "$1" | sed 's/:/ port /')" \
    ". ./lib/common.sh && . ./lib/logins.sh && if has_login $1; then echo present; fi"
  hash=$(printf '%s:%s' "$2" "$3" | sha256sum)
  if has_login "$1" && [ "$hash" = "$(cat "$LOGINS/$1" 2>/dev/null)" ]; then
    exit 0
  fi
  # Notes the registry first, so that the login can be removed also if this run gets no further.
  put_file_unwatched /dev/null "$LOGINS/$1" 600 >/dev/null
  if ! said=$(printf '%s' "$3" | docker login --username="$2" --password-stdin "$1" 2>&1); then
    fail "Docker cannot log in to $1 as $2: $said"
  fi
  printf '%s\n' "$hash" >"$LOGINS/$1"
  echo "Logged in to $1"
)

# set_logins FILE: runs its calls of log_in, and logs out of the registries of earlier installs that it does not name.
set_logins() {
  : >logins.wanted
  # shellcheck source=/dev/null
  . "$1"
  for file in "$LOGINS"/*; do
    if [ -e "$file" ] && ! grep -qxF "${file##*/}" logins.wanted; then
      docker logout "${file##*/}"
      rm "$file"
    fi
  done
}
