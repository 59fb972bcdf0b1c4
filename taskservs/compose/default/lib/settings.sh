# Turns the variables into the project's `compose` command and the private files that it reads. They are first written
# to the folder `staged`, so that Compose can check them before anything changes.

# quoted TEXT: prints one line of text as one shell word.
quoted() {
  printf "'%s'" "$(printf '%s' "$1" | sed "s/'/'\\\\''/g")"
}

# compose_files FOLDER: prints the paths of the Compose files within it.
compose_files() (
  if [ -s files.txt ]; then
    while IFS= read -r file; do
      if [ ! -f "$1/$file" ]; then
        fail "The project has no $file, which the variable files names"
      fi
    done <files.txt
    cat files.txt
    exit 0
  fi
  for file in compose.yaml compose.yml docker-compose.yml docker-compose.yaml; do
    if [ -f "$1/$file" ]; then
      echo "$file"
      exit 0
    fi
  done
  fail 'The project has no compose.yaml or docker-compose.yml. If its file has another name, put that in the variable files.'
)

# compose_command ROOT: prints a script that runs Compose on ROOT/project. It clears its environment, so that Compose
# sees the same project whoever runs it.
compose_command() (
  cat <<END
#!/bin/sh
# Written by provisioning. Runs "docker compose" with the files and variables of $PROVISIONING_NAME.
set -eu
if [ "\${1:-}" != --cleared ]; then
  exec env -i HOME=/root PATH=/usr/sbin:/usr/bin TERM="\${TERM:-dumb}" COMPOSE_PROJECT_NAME=$PROJECT_NAME \\
    /bin/sh "\$0" --cleared "\$@"
fi
shift
cd $(quoted "$1/project")
. $(quoted "$1/env")
export COMPOSE_PROFILES=$(quoted "$(cat profiles.txt)") PRIVATE_IP=$(quoted "$private_ip")
END
  printf 'exec docker compose'
  while IFS= read -r file; do
    printf ' --file %s' "$(quoted "./$file")"
  done <staged/files.txt
  if [ -s secrets ]; then
    printf ' --file %s' "$(quoted "$1/secrets.yaml")"
  fi
  echo ' "$@"'
)

# stage_secret NAME TEXT: !override replaces the whole of what the project says, which may be a file for development.
stage_secret() {
  printf '%s' "$2" >"staged/secrets/$1"
  printf '  "%s": !override { file: "%s" }\n' "$1" "$ROOT/secrets/$1" >>staged/secrets.yaml
}

stage_settings() {
  rm -rf staged
  mkdir -p staged/secrets
  if [ -d "$VAR_PROJECT" ]; then
    ln -s "$VAR_PROJECT" staged/project
  elif [ -s files.txt ]; then
    fail 'The variable files needs a project that is a folder'
  else
    mkdir staged/project
    cp "$VAR_PROJECT" staged/project/compose.yaml
  fi
  compose_files staged/project >staged/files.txt
  echo 'secrets:' >staged/secrets.yaml
  # shellcheck source=/dev/null
  . ./secrets
  cp env staged/env
  private_ip=$(socket_address "$(listen_address private)")
  compose_command "$PWD/staged" >staged/compose
}

# socket_address ADDRESS: prints it as `ports` wants it: an IP address, in brackets if it is IPv6.
socket_address() (
  ip=$(getent ahosts "$1" | awk 'NR == 1 { print $1 }')
  case ${ip:=$1} in
    *:*) echo "[$ip]" ;;
    *) echo "$ip" ;;
  esac
)

put_settings() {
  put_file staged/env "$ROOT/env" 600
  put_file staged/secrets.yaml "$ROOT/secrets.yaml" 600
  install -d -m 700 "$ROOT/secrets"
  for file in staged/secrets/*; do
    if [ -e "$file" ]; then
      put_secret "$file" "$ROOT/secrets/${file##*/}"
    fi
  done
  for file in "$ROOT/secrets"/*; do
    if [ ! -e "staged/secrets/${file##*/}" ]; then
      rm -rf "$file"
    fi
  done
  compose_command "$ROOT" | put_file - "$ROOT/compose" 700
}

# put_secret SOURCE TARGET
put_secret() {
  if ! cmp -s "$1" "$2"; then
    echo "$2" >>"$CHANGED"
  fi
  # Docker makes a folder where a container starts without its file.
  if [ -d "$2" ]; then
    rmdir "$2"
  fi
  put_file "$1" "$2" 444
}
