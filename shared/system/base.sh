# Errors, outputs, watching and addresses, on any Linux.

export LC_ALL=C.UTF-8
PATH=$PATH:/usr/sbin:/sbin

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# output KEY VALUE
output() {
  printf '%s=%s\n' "$1" "$2" >>"$PROVISIONING_OUTPUT"
}

# watch_path PATH…: `--verify` reports a change to their content, mode or owner. A folder counts with all that is in it.
watch_path() {
  printf '%s\n' "$@" >>"${PROVISIONING_WATCH:-/dev/null}"
}

# watch_unit UNIT: `--verify` reports it once it is stopped or disabled.
watch_unit() {
  printf 'unit %s\n' "$1" >>"${PROVISIONING_WATCH:-/dev/null}"
}

# watch_command LABEL COMMAND: `--verify` reports a change in what this line of shell prints. It runs in this script's
# folder and environment, must only read, and has 10 seconds.
watch_command() {
  printf 'command %s: cd ../%s && %s\n' "$1" "$PROVISIONING_SOURCE" "$2" >>"${PROVISIONING_WATCH:-/dev/null}"
}

# watch_certificate FILE: `status` tells when it ends. For one that is renewed in place, and so is not drift.
watch_certificate() {
  printf 'certificate %s\n' "$1" >>"${PROVISIONING_WATCH:-/dev/null}"
}

in_container() {
  [ -e /etc/provisioning-container ] || systemd-detect-virt --quiet --container
}

# listen_address [private | public | loopback | all | ADDRESS]
# A server with no private address gets loopback, so that nothing is exposed unasked.
listen_address() {
  case ${1:-private} in
    private) echo "${PROVISIONING_PRIVATE_IP:-127.0.0.1}" ;;
    public) echo "${PROVISIONING_PUBLIC_IP:?this server has no public address to listen on}" ;;
    loopback) echo 127.0.0.1 ;;
    all) echo 0.0.0.0 ;;
    *) printf '%s\n' "$1" ;;
  esac
}
