# Gives the daemon its configuration, and keeps the last good one in force if it will not take the new one.

# Has dockerd read the new file without starting. Before version 23 it has no --validate. But it reads its file before it
# finds that it is not root, so it is run as nobody.
check_configuration() (
  if dockerd --help | grep -q -e --validate; then
    said=$(dockerd --validate --config-file daemon.json 2>&1) && exit 0
  else
    copy=$(mktemp /run/provisioning-docker.XXXXXX)
    trap 'rm -f "$copy"' EXIT
    cat daemon.json >"$copy"
    chown nobody "$copy"
    said=$(setpriv --reuid nobody --regid nogroup --clear-groups dockerd --config-file "$copy" 2>&1) || true
    case $said in
      *'needs to be started with root'*) exit 0 ;;
    esac
  fi
  fail "Docker refuses these settings, so it keeps those that it has: $said"
)

# load_configuration FILE: a change to the mirrors or the insecure registries is reloaded, and any other restarts Docker.
load_configuration() {
  put_file "$1" "$CONFIG" 600
  grep -Ev '^  "(registry-mirrors|insecure-registries)":' "$1" | put_file - "$STATE/restart-settings" 600 >/dev/null
  ensure_service docker restart "$STATE/restart-settings"
  ensure_service docker reload "$CONFIG"
}

# A reload is only a signal, so this waits until Docker lists each registry.
wait_for_reload() (
  for registry in $(printf '%s\n' "$VAR_REGISTRY_MIRRORS,$VAR_INSECURE_REGISTRIES" | tr -d '[]"' | tr , ' '); do
    tries=0
    until docker info --format '{{json .RegistryConfig}}' | grep -qF "\"$registry"; do
      tries=$((tries + 1))
      if [ "$tries" -ge 30 ]; then
        fail "Docker has not taken up $registry. \"provisioning service logs docker\" says why."
      fi
      sleep 1
    done
  done
)

start_daemon() {
  # Docker may have loaded a hand edit of any key, and writes lost rules anew only as it starts.
  if [ ! -e "$SERVICE_STAMPS/docker/reload" ] || ! has_own_rules; then
    rm -f "$SERVICE_STAMPS/docker/restart"
  fi
  # Docker finds some mistakes only as it starts, such as an unknown log option.
  trap put_back_configuration EXIT
  load_configuration daemon.json
  wait_for_reload
  trap - EXIT
  put_file_unwatched daemon.json "$STATE/last-good.json" 600 >/dev/null
}

put_back_configuration() {
  if [ -e "$STATE/last-good.json" ] && ! cmp -s daemon.json "$STATE/last-good.json"; then
    load_configuration "$STATE/last-good.json"
    echo 'Docker does not run with the new settings, and has its earlier ones again.' >&2
  fi
}
