# What the timer and the `backup` commands run: $BACKUP_COMMAND, for the install in the folder $BACKUP_PLACE.
# The last line that a failing command prints says why.
# shellcheck source-path=SCRIPTDIR/.. disable=SC2154
set -eu
. ./lib/common.sh
. ./lib/job.sh
. ./lib/save.sh
. ./lib/restore.sh

# Runs a command of this script for the open job, and notes its last line if it fails.
noting_failure() {
  last=$({ BACKUP_COMMAND=$1 sh ./lib/agent.sh 2>&1 || echo "failed $?"; } | awk '
    /^failed [0-9]+$/ { print last ? last : "it exited with " $2; next }
    { print | "cat >&2"; if (NF) last = $0 }')
  if [ -n "$last" ]; then
    note_error "$last"
    return 1
  fi
}

# In a cluster, each member waits its turn, and then saves only if no other has in this round.
save_on_schedule() {
  shortest=$(cut -d' ' -f1 gaps)
  if [ "$savers" -gt 1 ]; then
    # Notes that this member has the data by now, so that it can take over from one that saves later.
    identity >/dev/null 2>&1 || true
    turn=$((shortest / (savers + 1) < 120 ? shortest / (savers + 1) : 120))
    wait_seconds=$((BACKUP_STARTED + rank * turn - $(now)))
    [ "$wait_seconds" -le 0 ] || sleep "$wait_seconds"
    regular=$(snapshots_with "$series,type=regular") || exit
    at=$(printf '%s\n' "$regular" | tail -n 1 | tag_of at)
    if [ "${at:-0}" -ge $((BACKUP_STARTED - turn)) ]; then
      note_good "$at"
      return 0
    fi
  fi
  (
    lock_job
    save
    echo "$type" >"$STATE/type"
  )
  type=$(cat "$STATE/type")
  forget_old $((shortest < 3600 ? shortest / 2 : 1800))
  require_confirmed
}

# save_jobs PLACES: prints those that have failed.
save_jobs() {
  started=$(now)
  for place in $1; do
    if [ -e "$RECORDS/$place/record" ]; then
      STATE=$RECORDS/$place/backup
      mkdir -p "$STATE"
      export BACKUP_STARTED="$started" BACKUP_PLACE="$place"
      noting_failure scheduled || echo "$place"
    fi
  done
}

is_idle() {
  [ "$HAS_TIMER" = false ] || flock --shared --nonblock "$1/lock" true
}

# Prints `first PLACE SINCE [PROBLEM]`. An earlier server's data for this job is such a problem.
# The repository is asked once for all jobs, since no save has shown yet that it works.
print_first() {
  if [ -z "${regular+asked}" ]; then
    regular=$(snapshots_with "infra=$INFRA,type=regular" 2>&1) || problem=$(echo "${regular:-restic failed}" | tail -n 1)
  fi
  since=$(backed_up_since)
  if [ -n "$(newest_regular)" ]; then
    printf 'first %s 0 %s\n' "$place" \
      "the repository holds an earlier server's data. \"provisioning backup restore\" gets it back"
  elif [ -n "$since" ]; then
    printf 'first %s %s %s\n' "$place" "$since" "$problem"
  fi
}

# Prints the limit on age, then for each job: PLACE GOOD ERROR_TIME MESSAGE.
print_status() {
  unset regular
  problem=''
  echo "limit $(now) $(max_age)"
  for place in $JOBS; do
    state=$RECORDS/$place/backup
    error=$(cat "$state/error" 2>/dev/null || echo 0)
    # While the job's lock is free, these marks were left by work that was cut off.
    if [ -e "$state/saving" ] && is_idle "$state"; then
      error="$(date -r "$state/saving" +%s) it was cut off"
    elif [ -e "$state/restoring" ] && is_idle "$state"; then
      error="$(now) a restore did not finish"
    fi
    describe_job "$place"
    good=$(awk -v here="$(destination)" '$2 == here { print $1 }' "$state/good" 2>/dev/null || true)
    printf 'job %s %s %s\n' "$place" "${good:-0}" "$error"
    if [ -z "$good" ] && [ "${error%% *}" = 0 ]; then
      print_first
    fi
  done
}

case $BACKUP_COMMAND in
  timer)
    failed=$(save_jobs "$JOBS")
    # Only those that failed are tried again, and only where the timer started this and is not due again soon.
    if [ -n "$failed" ] && [ -n "${TRIGGER_UNIT:-}" ] && [ "$(cut -d' ' -f1 gaps)" -ge 3600 ]; then
      sleep 600
      failed=$(save_jobs "$failed")
    fi
    [ -z "$failed" ] || exit 1
    ping_monitor
    exit
    ;;
  status)
    print_status
    exit
    ;;
  list)
    require_repository
    run_restic snapshots --no-lock --json --tag format=1
    exit
    ;;
esac

# A save has a scratch folder of its own, since it may run between the steps of a restore.
case $BACKUP_COMMAND in
  scheduled | run | save*) open_job "$BACKUP_PLACE" save ;;
  *) open_job "$BACKUP_PLACE" restore ;;
esac
case $BACKUP_COMMAND in
  scheduled | run | save-before) ;;
  *) lock_job ;;
esac
case $BACKUP_COMMAND in
  scheduled) save_on_schedule ;;
  run)
    noting_failure save
    ping_monitor
    ;;
  save)
    save ${BACKUP_FORCE:+regular}
    forget_old 5
    require_confirmed
    ;;
  verify)
    trap empty_scratch EXIT
    fetch verify
    ;;
  fetch)
    touch "$STATE/restoring"
    fetch restore
    ;;
  # What an earlier restore has left half done may be past saving. That one has saved what was there before.
  save-before) BACKUP_COMMAND=save-former sh ./lib/agent.sh || [ -s "$STATE/restoring" ] ;;
  save-former) save before-restore ;;
  begin) begin_restore ;;
  restore) restore ;;
  save-after) save regular ;;
  finish)
    rm -f "$STATE/restoring"
    note_error '' 0
    ;;
  abandon)
    [ -s "$STATE/restoring" ] || rm -f "$STATE/restoring"
    empty_scratch
    ;;
esac
