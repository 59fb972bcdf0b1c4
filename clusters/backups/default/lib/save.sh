# Makes snapshots, and removes old ones. A snapshot's tag `type` is one of:
#
#   regular          what a plain restore picks, and `keep` counts
#   unconfirmed      of a new server's data, while the repository has another's. `keep` counts these apart
#   before-restore   what a restore has replaced. Kept for 30 days
#   paths            the files that go with a streamed snapshot, which names it in its tag `with`
# shellcheck disable=SC2154

# A dead server's lock counts as stale after half an hour.
LOCK_WAIT_SECONDS=2100

# Prints the newest of the snapshots in $regular that this job would continue.
newest_regular() (
  newest=$(printf '%s\n' "$regular" | having "$series")
  # This install may be in the place of one with another name, or on a server that has left the settings.
  for tags in $related; do
    if [ -z "$newest" ]; then
      newest=$(printf '%s\n' "$regular" | having "$tags")
      for other in $others; do
        newest=$(printf '%s\n' "$newest" | grep -vF "\"server=$other\"" || true)
      done
    fi
  done
  printf '%s\n' "$newest" | tail -n 1
)

# True if the data here continues that snapshot, or there is none.
is_confirmed() (
  newest=$(newest_regular)
  if [ -z "$newest" ] || [ "$(echo "$newest" | tag_of data)" = "$data" ]; then
    exit 0
  fi
  # A member that was there when another one saved has the same data. Their timers fire within two seconds.
  [ "$savers" -gt 1 ] && [ "$(echo "$newest" | tag_of at)" -ge "$(($(date -r "$STATE/identity" +%s) - 2))" ]
)

# save [TYPE]. Without a type, it is regular or unconfirmed.
save() {
  if [ -e "$STATE/restoring" ] && [ $# = 0 ]; then
    fail "a restore of $NAME did not finish. Run it again, or keep what is there with \"backup run $NAME --force\""
  fi
  regular=$(snapshots_with "infra=$INFRA,type=regular") || exit
  if [ "$savers" -gt 1 ] && ! said=$(run_script health 2>&1); then
    fail "$NAME is not healthy on $SERVER: $(echo "$said" | tail -n 1)"
  fi
  data=$(identity)
  type=${1:-regular}
  if [ $# = 0 ] && ! is_confirmed; then
    type=unconfirmed
  fi
  at=$(now)
  tags=format=1,${series%,server=*},server=$SERVER,${version:+version=$version,}data=$data,at=$at
  empty_scratch
  touch "$STATE/saving"
  trap 'rm -f "$STATE/saving"; empty_scratch' EXIT
  mkdir "$FOLDER"
  if [ -z "$stream" ]; then
    save_folder "$type"
  elif [ -z "$paths" ]; then
    save_stream "$type"
  else
    save_folder paths
    save_stream "$type,with=$snapshot"
  fi
  echo "Saved $NAME as the snapshot $snapshot"
  echo "snapshot=$snapshot" >>"${PROVISIONING_OUTPUT:-/dev/null}"
  if [ "$type" = regular ]; then
    note_good "$at"
    rm -f "$STATE/restoring"
  fi
}

# Fails if the last save was of unconfirmed data.
require_confirmed() {
  if [ "$type" = unconfirmed ]; then
    fail "$NAME is new on $SERVER, and the repository has an earlier server's data. Get that back with \"backup restore $NAME\", or go on without it with \"backup run $NAME --force\""
  fi
}

read_snapshot_id() {
  snapshot=$(sed -n 's/^snapshot \([0-9a-f]*\) saved$/\1/p' "$STATE/restic.out")
}

# exec_backup TYPE ARGUMENT…
exec_backup() {
  cd "$WORK" || exit
  own_tags=$tags,type=$1
  shift
  exec_restic backup --host "$SERVER" --tag "$own_tags" "$@" >"$STATE/restic.out"
}

run_backup() (
  exec_backup "$@"
)

# A restore would empty the folder, with the copy that it restores from or with the server's records.
refuse_own_folders() (
  for own in "$(realpath "$WORK")" "$RECORDS"; do
    case $own/ in
      "${1%/}"/*) fail "$1 cannot be saved with $NAME, since it holds $own. Name the folders in it, or move that" ;;
    esac
  done
)

save_folder() {
  if [ -z "$stream" ] && has_script save && ! run_script save >"$STATE/save.log" 2>&1; then
    cat "$STATE/save.log"
    fail "the script that saves $NAME failed: $(grep . "$STATE/save.log" | tail -n 1)"
  fi
  # What a link in the folder leads to is saved where it lies. The entry's paths become such links too.
  printf '%s\n' "$paths" | grep . | while IFS= read -r path; do
    [ -e "$path" ] || fail "$path, which is to be saved with $NAME, does not exist"
    mkdir -p "$FOLDER/.paths"
    ln -s "$path" "$FOLDER/.paths/$(path_key "$path")"
  done
  echo provisioning-backup >"$STATE/list"
  for link in "$FOLDER"/* "$FOLDER"/.paths/*; do
    if [ -L "$link" ]; then
      target=$(realpath "$link")
      refuse_own_folders "$target"
      rm "$link"
      ln -s "$target" "$link"
      printf '%s\n' "$target" >>"$STATE/list"
    fi
  done
  status=0
  when_unlocked "$LOCK_WAIT_SECONDS" "$STATE/restic.log" run_backup "$1" --files-from-verbatim "$STATE/list" || status=$?
  read_snapshot_id
  # The status 3 means a snapshot that lacks some files. That is no fault if they were deleted meanwhile.
  if [ "$status" = 0 ] || { [ "$status" = 3 ] && ! grep -qvE 'no such file or directory|^Warning: at least one' "$STATE/restic.log"; }; then
    return 0
  fi
  reason=$(grep -m 1 '^error' "$STATE/restic.log" || last_error "$STATE/restic.log")
  if [ -n "$snapshot" ]; then
    when_unlocked "$LOCK_WAIT_SECONDS" "$STATE/restic.log" run_restic forget --quiet "$snapshot" || true
  fi
  fail "restic failed: $reason"
}

write_stream() (
  exec_script save 2>"$STATE/save.log"
)

read_stream() {
  exec_backup "$stream_type" --stdin --stdin-filename "$stream"
}

save_stream() {
  stream_type=$1
  if ! when_unlocked "$LOCK_WAIT_SECONDS" "$STATE/restic.log" pipe_whole KILL write_stream read_stream; then
    # A killed restic has left its lock.
    [ -n "$(why_unusable)" ] || remove_stale_locks || true
    cat "$STATE/save.log"
    if grep -qE 'snapshot is empty|no data read' "$STATE/restic.log"; then
      [ "$type" != before-restore ] || exit 0
      fail "the script that saves $NAME printed nothing"
    elif grep -qE '^(Fatal|unable to create lock)' "$STATE/restic.log"; then
      fail "restic failed: $(last_error "$STATE/restic.log")"
    fi
    fail "the script that saves $NAME failed: $(grep . "$STATE/save.log" | tail -n 1)"
  fi
  read_snapshot_id
}

# forget_old SECONDS: applies `keep` to this job's snapshots. restic's lock lets one server at a time do that, and
# only while none saves. If its turn does not come within the seconds, a later run makes up for it.
forget_old() (
  if [ -z "$KEEP" ]; then
    exit 0
  fi
  log=$STATE/forget.log
  if ! when_unlocked "$1" "$log" forget_and_prune >/dev/null && ! grep -q 'is already locked' "$log"; then
    fail "old snapshots cannot be removed: $(last_error "$log")"
  fi
)

forget_and_prune() {
  # shellcheck disable=SC2086
  run_restic forget --group-by '' --tag "$series,type=$type" $KEEP || return
  if [ "$type" != regular ] || [ -n "$(find "$STATE/pruned" -mtime -1 2>/dev/null)" ]; then
    return 0
  fi
  # The rest is done once a day, since pruning reads and rewrites data.
  all=$(snapshots_with "$series") || return
  oldest=$(($(now) - 30 * 86400))
  # shellcheck disable=SC2046
  set -- $(printf '%s\n' "$all" | while IFS= read -r line; do
    is_outdated "$line" && echo "$line" | id_of
  done)
  if [ $# -gt 0 ]; then
    run_restic forget "$@" || return
  fi
  run_restic prune && touch "$STATE/pruned"
}

# is_outdated JSON: true for a snapshot that `keep` does not count, and that is no longer needed.
is_outdated() {
  case $1 in
    *'"type=before-restore"'* | *'"type=unconfirmed"'*) [ "$(echo "$1" | tag_of at)" -lt "$oldest" ] ;;
    # A young one may be waiting for its stream.
    *'"type=paths"'*)
      [ "$(echo "$1" | tag_of at)" -lt $(($(now) - 86400)) ] &&
        ! printf '%s\n' "$all" | grep -q "\"with=$(echo "$1" | id_of | cut -c 1-8)"
      ;;
    *) return 1 ;;
  esac
}

# Tells the outside monitor. It stays silent while any backup of the infra is too old, so one server cannot cover for another.
ping_monitor() (
  if [ -z "$PING" ]; then
    exit 0
  fi
  all=$(snapshots_with "infra=$INFRA,type=regular")
  limit=$(max_age)
  for each in $ALL_SERIES; do
    at=$(printf '%s\n' "$all" | having "$each" | tail -n 1 | tag_of at)
    if [ -z "$at" ] || { [ "$limit" != 0 ] && [ $(($(now) - at)) -gt "$limit" ]; }; then
      echo "No ping is sent, since there is no recent snapshot with $each"
      exit 0
    fi
  done
  # The URL is a secret, so it goes in on standard input.
  printf 'url = "%s"\n' "$PING" | curl -q -fsS --globoff --max-time 10 --retry 2 --output /dev/null --config - ||
    echo 'The ping was not delivered' >&2
)
