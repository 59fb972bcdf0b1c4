# For nginx and HAProxy: one configuration file, and a reload that is graceful but reports success even where the
# new configuration did not take. Needs shared/debian.sh and shared/retry.sh.

# The first line of a configuration that this install wrote.
OWNER_LINE="# Written by provisioning for $PROVISIONING_NAME, format 1."

# owns CONFIG. A file that has lost that line, or is gone, is still ours if this install left its note beside it.
owns() {
  [ "$(head -n 1 "$1" 2>/dev/null)" = "$OWNER_LINE" ] || [ "$(head -n 1 "$1.owner" 2>/dev/null)" = "$OWNER_LINE" ]
}

# refuse_foreign UNIT CONFIG
refuse_foreign() {
  if ! owns "$2" && systemctl is-active --quiet "$1"; then
    fail "$PROVISIONING_HOSTNAME runs $1 with a configuration that $PROVISIONING_NAME did not write. Stop it first; $2 is then kept as a copy"
  fi
}

is_local_address() {
  case $1 in
    0.0.0.0 | :: | 127.*) ;;
    # That setting lets a server bind a floating address which it does not hold just now.
    *) [ -n "$(ip -o address show to "$1" 2>/dev/null)" ] || grep -qsx 1 /proc/sys/net/ipv[46]/ip_nonlocal_bind ;;
  esac
}

# require_port UNIT ADDRESS:PORT CONFIG. HAProxy pauses all its listeners while it tries for a port that is taken.
require_port() (
  port=${2##*:}
  address=$(printf %s "${2%:*}" | tr -d '[]')
  is_local_address "$address" || fail "$address is not on any interface of $PROVISIONING_HOSTNAME"
  # In a container, ss cannot name the processes of other users, so the configuration says which ports are its own.
  if systemctl is-active --quiet "$1" && grep -qsE "^\s*(bind|listen)\s+\S*:$port\b" "$3" "$3.owner"; then exit 0; fi
  taken=$(ss -Hltnp "sport = :$port" | awk -v wanted="$2" '
    function any(socket) { return socket ~ /^(0\.0\.0\.0|\*|\[::\]):/ }
    $4 == wanted || any($4) || any(wanted) { print $4, $6; exit }')
  [ -z "$taken" ] || fail "Port $port is taken: $taken"
)

digest_of() {
  cat "$@" | sha256sum | cut -c 1-16
}

# serves SOCKET DIGEST
serves() {
  [ "$(curl -q -fsS --noproxy '*' --max-time 5 --unix-socket "$1" http://localhost/config)" = "$2" ]
}

# activate UNIT CANDIDATE CONFIG SOCKET DIGEST: loads a checked configuration, which must answer /config on SOCKET with
# DIGEST. If it does not take, the one before is put back, so that the next boot works too.
activate() (
  unit=$1 config=$3
  cat "$config" >previous.conf 2>/dev/null || true
  owns "$config" || put_file_unwatched previous.conf "$config.before-provisioning" 600
  put_file "$2" "$config" 600
  start_after_network "$unit"
  # The failure is caught outside a condition, where the helper's `set -e` still applies.
  set +e
  (
    set -e
    ensure_service "$unit" reload "$config"
    retry 30 serves "$4" "$5"
  )
  status=$?
  set -e
  if [ "$status" = 0 ]; then
    # Notes what runs now, for the repair of a file that has been overwritten.
    { echo "$OWNER_LINE" && grep -E '^\s*(bind|listen)\s' "$config"; } | put_file_unwatched - "$config.owner" 600 >/dev/null
    exit 0
  fi
  journalctl --unit "$unit" --lines 10 --no-pager --output cat >&2 || true
  if owns previous.conf; then
    put_file previous.conf "$config" 600
    ensure_service "$unit" reload "$config"
  fi
  fail "$unit did not take its new configuration"
)

# withdraw UNIT CONFIG: the program stays installed, stopped, with the configuration that it had before.
withdraw() {
  owns "$2" || return 0
  remove_service "$1"
  mv -f "$2.before-provisioning" "$2"
  chmod 644 "$2"
  rm -f "$2.owner"
}
