# Runs restic. Snapshots are found by their tags, which docs/guides/backups.md lists.

# Has a file with the process id of each restic that runs here, or has ended badly.
PIDS=$RECORDS/cluster.backups/pids

# exec_restic ARGUMENT…: replaces this shell, so that the caller knows restic's process id. Call it in a subshell.
exec_restic() {
  export RESTIC_CACHE_DIR="$RECORDS/cluster.backups/cache"
  export_repository
  # shellcheck disable=SC2016
  exec sh -c 'echo $$ >"$0"; exec restic "$@"' "${PID_FILE:-/dev/null}" "$@"
}

run_restic() (
  exec_restic "$@"
)

# within SECONDS ARGUMENT…: runs restic, which by itself would try for a quarter of an hour. The status 124 means too late.
within() (
  twentieths=$(($1 * 20))
  shift
  exec_restic "$@" &
  process=$!
  while kill -0 "$process" 2>/dev/null; do
    if [ "$((twentieths -= 1))" = 0 ]; then
      kill -KILL "$process"
      exit 124
    fi
    sleep 0.05
  done
  wait "$process"
)

# Prints why the repository cannot be opened, or nothing.
why_unusable() (
  umask 077
  log=$(mktemp)
  within 20 cat config --no-lock --no-cache >/dev/null 2>"$log" || case $? in
    124) echo "it does not answer. $(tail -n 1 "$log")" ;;
    *) echo "restic says: $(last_error "$log")" ;;
  esac
  rm "$log"
)

# last_error LOG: prints the line that says most about why restic failed.
last_error() {
  { grep -m 1 -E '^(Fatal|unable to create lock)' "$1" || grep . "$1" | tail -n 1; } | sed 's/^Fatal: //'
}

require_repository() (
  reason=$(why_unusable)
  [ -z "$reason" ] || fail "the repository cannot be opened: $reason"
)

make_repository() (
  said=$(run_restic init 2>&1) || fail "The repository can be neither opened nor made: $(echo "$said" | grep -m 1 .)"
  echo 'Made the repository'
)

# Makes the repository if there is none. restic refuses that where there is one.
prepare_repository() (
  reason=$(why_unusable)
  case $reason in
    '') ;;
    *'wrong password'*) fail 'The repository exists, and backups.password is not its password' ;;
    *'does not exist'*) make_repository ;;
    'it does not answer'*) fail "The repository cannot be opened: $reason" ;;
    *) make_repository ;;
  esac
)

# snapshots_with TAGS: prints the snapshots that have all these tags, as one line of JSON each, the newest last.
# Each start of restic costs half a second, so the repository is tested only if it does not answer this at once.
snapshots_with() (
  if ! json=$(within 3 snapshots --no-lock --json --tag "$1" 2>/dev/null); then
    require_repository || exit
    json=$(run_restic snapshots --no-lock --json --tag "$1") || fail 'the snapshots cannot be listed'
  fi
  printf '%s\n' "$json" | awk '{ gsub(/[{]"time":/, "\n&"); print }' | sed -n 's/.*"at=\([0-9]*\)".*/\1 &/p' | sort -n | cut -d' ' -f2-
)

# having TAGS: passes on the snapshots of standard input that have all these tags.
having() {
  TAGS=$1 awk 'BEGIN { split(ENVIRON["TAGS"], tags, ",") } { for (n in tags) if (!index($0, "\"" tags[n] "\"")) next; print }'
}

# tag_of NAME: prints that tag's value for each snapshot on standard input.
tag_of() {
  sed -n "s/.*\"$1=\\([^\"]*\\)\".*/\\1/p"
}

id_of() {
  sed -n 's/.*"id":"\([0-9a-f]*\)".*/\1/p'
}

# when_unlocked SECONDS LOG COMMAND…: repeats a command, with its errors in LOG, while another restic has locked the repository.
when_unlocked() (
  deadline=$(($(now) + $1)) log=$2
  shift 2
  tries=0
  mkdir -p "$PIDS"
  PID_FILE=$PIDS/$$.$(now)
  until "$@" 2>"$log"; do
    status=$?
    if ! grep -q 'is already locked' "$log"; then
      exit "$status"
    fi
    rm -f "$PID_FILE"
    [ "$(now)" -lt "$deadline" ] || exit "$status"
    if [ "$((tries += 1))" = 2 ]; then
      echo "Waiting, since the $(grep -m 1 -o 'repository is already locked.*' "$log")"
    fi
    remove_stale_locks || true
    [ "$tries" = 1 ] || sleep $((tries < 10 ? tries + $$ % 3 : 15))
  done
  rm -f "$PID_FILE"
)

# restic takes a lock for stale after half an hour, or at once if it has this hostname and its process is not here. That
# could be the live lock of another infra's server of the same name, so only a process that ran here counts.
remove_stale_locks() (
  PID_FILE=/dev/null
  find "$PIDS" -type f -mtime +0 -delete
  locks=$(run_restic list locks --no-lock --quiet) || exit
  for id in $locks; do
    lock=$(run_restic cat lock --no-lock --quiet "$id" | tr -d ' \n') || exit
    pid=$(echo "$lock" | sed -n 's/.*"pid":\([0-9]*\).*/\1/p')
    renewed=$(date --date "$(echo "$lock" | sed -n 's/.*"time":"\([^"]*\)".*/\1/p')" +%s) || exit
    if echo "$lock" | grep -qF "\"hostname\":\"$(uname -n)\"" && [ $(($(now) - renewed)) -lt 1800 ]; then
      grep -rqxF "$pid" "$PIDS" || exit 0
    fi
  done
  [ -z "$locks" ] || run_restic unlock --quiet
)

# pipe_whole SIGNAL WRITER READER: as WRITER | READER, each the name of a function, of which READER must end in exec.
# If WRITER fails, READER gets the signal before it sees the end of its input, and so never takes a part for the whole.
pipe_whole() (
  pipe=$WORK/pipe
  rm -f "$pipe"
  mkfifo "$pipe" || exit 1
  ("$3") <"$pipe" &
  reader=$!
  exec 8>"$pipe"
  trap 'kill "-$1" "$reader" 2>/dev/null; exit 1' HUP TERM
  # Both this shell and the inner one hold the pipe open, so the death of either alone does not end the input.
  if ("$2" >&8 || { kill "-$1" "$reader" 2>/dev/null; exit 1; }); then
    exec 8>&-
    wait "$reader"
  else
    kill "-$1" "$reader" 2>/dev/null || true
    exec 8>&-
    wait "$reader" 2>/dev/null || true
    exit 1
  fi
)
