# retry SECONDS COMMAND…: repeats the command until it succeeds, and shows only what its last attempt printed.
# The command runs in a subshell, where `set -e` does not apply.
retry() (
  deadline=$(($(date +%s) + $1))
  shift
  until said=$("$@" 2>&1); do
    if [ "$(date +%s)" -ge "$deadline" ]; then
      printf '%s\n' "$said" >&2
      exit 1
    fi
    sleep 0.3
  done
  [ -z "$said" ] || printf '%s\n' "$said"
)
