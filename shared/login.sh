# Finds out how the operator is logged in, so that a package can avoid locking them out.
# Each prints nothing where that cannot be told, as when the connection has dropped.

# Prints PID TITLE for the processes of the SSH session that this script descends from.
session_processes() (
  pid=$$
  while [ "${pid:-0}" -gt 1 ]; do
    tr '\0' '\n' 2>/dev/null <"/proc/$pid/cmdline" | sed -En "/\[listener\]/d; 1s/^sshd(-session)?: /$pid /p"
    pid=$(awk '$1 == "PPid:" { print $2 }' "/proc/$pid/status" 2>/dev/null) || break
  done
)

login_user() {
  session_processes | sed -En 's/^[0-9]+ (.+)@(notty|pts[^ ]*) *$/\1/p'
}

# sshd's log line: Accepted METHOD for USER from ADDRESS port PORT ssh2: …
login_entry() (
  matches=$(session_processes | awk '{ print "_PID=" $1 }')
  [ -n "$matches" ] || exit 0
  journalctl --sync 2>/dev/null || true
  # shellcheck disable=SC2086
  journalctl --quiet --boot --output cat _UID=0 $matches | grep '^Accepted ' | tail -n 1
)

# The address that the server sees the operator at. sudo drops SSH_CONNECTION.
login_address() {
  if [ -n "${SSH_CONNECTION:-}" ]; then echo "${SSH_CONNECTION%% *}"; else login_entry | cut -d' ' -f6; fi
}

# The server's port that the operator came in by.
login_port() (
  [ -z "${SSH_CONNECTION:-}" ] || exec echo "${SSH_CONNECTION##* }"
  client=$(login_entry | awk '{ print "[" $6 "]:" $8 }')
  [ -z "$client" ] || ss -Htn dst "$client" | awk '{ sub(/.*:/, "", $4); print $4 }'
)

# The fingerprint of the key that sshd accepted, or of the authority behind a certificate.
login_fingerprint() {
  login_entry | sed -En 's/^Accepted publickey for .* (SHA256:[A-Za-z0-9+/]+)$/\1/p'
}
