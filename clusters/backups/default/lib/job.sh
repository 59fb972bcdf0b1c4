# A job is the saving of one install on this server. Its state lies with that install's record, and goes with it:
#
#   identity    what tells this data from that of an earlier server. The file's time is when it was first seen
#   good        the time of the newest regular snapshot that this server has made or seen
#   error       TIME MESSAGE, of a failure since then
#   saving      exists while a save runs, and after one that was killed
#   restoring   exists during a restore, and keeps the timer from saving or removing anything. Empty until the data is touched
# shellcheck disable=SC2034,SC2154

# open_job PLACE save|restore
open_job() {
  describe_job "$1"
  PLACE=$RECORDS/$1 NAME=${1#*.}
  [ -e "$PLACE/record" ] || fail "$NAME is not installed on $SERVER"
  STATE=$PLACE/backup
  WORK=$STATE/scratch/$2
  if [ -n "$SCRATCH" ]; then
    WORK=$SCRATCH/$INFRA.$SERVER.$1/$2
  fi
  # What the package's scripts get as $PROVISIONING_BACKUP. Snapshots have it under this name.
  FOLDER=$WORK/provisioning-backup
  (umask 077 && mkdir -p "$STATE" "$WORK")
  version='' stream='' scripts=''
  if [ "$has_scripts" = true ]; then
    INSTALLED=$PLACE/$(cat "$PLACE/current" 2>/dev/null || true)
    [ -f "$INSTALLED/backup.sh" ] || fail "what is installed of $NAME has no backup scripts. Run \"provisioning apply\" first"
    # shellcheck source=/dev/null
    . "$INSTALLED/backup.sh"
  fi
}

# Waits for the timer's run, if there is one. The descriptor stays open until this shell ends.
lock_job() {
  if [ "$HAS_TIMER" = true ]; then
    exec 7>"$STATE/lock"
    flock --nonblock 7 || { echo "Waiting for the backup of $NAME that is under way" && flock 7; }
  fi
}

has_script() {
  case " $scripts " in
    *" $1 "*) ;;
    *) return 1 ;;
  esac
}

# exec_script NAME: replaces this shell by a script of the package, in the package's own folder and environment.
exec_script() {
  exec 7>&-
  export PROVISIONING_BACKUP="$FOLDER" PROVISIONING_OUTPUT=/dev/null PROVISIONING_WATCH=/dev/null
  cd "$INSTALLED" || exit
  "exec_$1"
}

run_script() (
  exec_script "$1"
)

empty_scratch() {
  # Folders that were restored without write permission could not be emptied.
  chmod -R u+rwX "$WORK"
  rm -rf "${WORK:?}"/*
}

# Prints what tells this data from another server's: the package's own word, the cluster's identity, or a random one.
identity() (
  if has_script identity; then
    said=$(run_script identity) || fail "$NAME cannot say which data it has"
  else
    said=$(sed -n 's/.*"cluster":"\([^"]*\)".*/\1/p' "$PLACE/roster" 2>/dev/null || true)
  fi
  if [ -z "$said" ]; then
    random_mark "$STATE/identity"
    exit 0
  fi
  word=$(printf %s "$said" | cksum | tr ' ' -)
  if [ "$word" != "$(cat "$STATE/identity" 2>/dev/null)" ]; then
    echo "$word" >"$STATE/identity"
  fi
  echo "$word"
)

# Stands for the repository and the series. A snapshot elsewhere is no backup of this one.
destination() (
  export_repository
  printf %s "$RESTIC_REPOSITORY $series" | cksum | cut -d' ' -f1
)

# Has a line DESTINATION TIME for each job: since when it has had backups. It is not with the job's own state, since
# this package may be installed before the job's.
SINCE=$RECORDS/cluster.backups/since

backed_up_since() {
  awk -v here="$(destination)" '$1 == here { print $2 }' "$SINCE" 2>/dev/null || true
}

# Keeps the times that are known, so that a change of the settings does not put off the first backup's deadline.
note_since() {
  for place in $JOBS; do
    describe_job "$place"
    since=$(backed_up_since)
    echo "$(destination) ${since:-$(now)}"
  done >"$SINCE.new"
  mv "$SINCE.new" "$SINCE"
}

# These write over a file that always has the same size, so that they work on a full disk too.
note_good() {
  printf '%-40s\n' "$1 $(destination)" 1<>"$STATE/good"
  note_error '' 0
}

# note_error MESSAGE [TIME]
note_error() {
  printf '%-1000.1000s\n' "${2:-$(now)} $1" 1<>"$STATE/error"
}
