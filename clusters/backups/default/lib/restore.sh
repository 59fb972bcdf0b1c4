# The steps of `backup verify` and `backup restore`. They read the snapshot $BACKUP_SNAPSHOT, and $BACKUP_WITH beside it.
# None takes a lock in the repository, so they write nothing there, and a dead server's lock does not hold them up.
# shellcheck disable=SC2154

dump_stream() {
  run_restic dump --no-lock "$BACKUP_SNAPSHOT" "/$stream"
}

# fetch_folder SNAPSHOT: unpacks it into the scratch folder, with each link replaced by what it led to.
fetch_folder() {
  if ! run_restic restore --no-lock --quiet --target "$WORK/restored" "$1" >"$STATE/restore.log" 2>&1; then
    reason=$(grep -m 1 '^ignoring error' "$STATE/restore.log" || last_error "$STATE/restore.log")
    empty_scratch
    fail "the snapshot cannot be unpacked in $WORK: ${reason#ignoring error for }"
  fi
  mv "$WORK/restored/provisioning-backup" "$FOLDER"
  # A target is moved, or copied if it overlaps another.
  for link in "$FOLDER"/* "$FOLDER"/.paths/*; do
    if [ -L "$link" ]; then
      printf '%s\n' "$(readlink "$link")/"
    fi
  done >"$WORK/targets"
  for link in "$FOLDER"/* "$FOLDER"/.paths/*; do
    if [ -L "$link" ]; then
      target=$(readlink "$link")
      rm "$link"
      if TARGET=$target/ awk 'index($0, ENVIRON["TARGET"]) == 1 || index(ENVIRON["TARGET"], $0) == 1 { n++ } END { exit n < 2 }' "$WORK/targets"; then
        cp -a "$WORK/restored$target" "$link"
      else
        mv "$WORK/restored$target" "$link"
      fi
    fi
  done
}

# Reads all of the snapshot, which restic checks against its hashes. A stream is not kept.
fetch() {
  require_repository
  empty_scratch
  if [ -z "$stream" ]; then
    fetch_folder "$BACKUP_SNAPSHOT"
  elif [ -n "$BACKUP_WITH" ]; then
    fetch_folder "$BACKUP_WITH"
  fi
  mkdir -p "$FOLDER"
  if [ -n "$stream" ] && { [ "$1" = restore ] || ! has_script verify; }; then
    dump_stream >/dev/null 2>"$STATE/restore.log" || fail "the snapshot cannot be read: $(last_error "$STATE/restore.log")"
  elif has_script verify; then
    with_snapshot verify || fail "the snapshot of $NAME is not usable, as its own check says above"
  fi
}

exec_reader() {
  exec_script "$reading_script"
}

# with_snapshot SCRIPT
with_snapshot() {
  if [ -n "$stream" ]; then
    reading_script=$1
    pipe_whole TERM dump_stream exec_reader
  else
    run_script "$1"
  fi
}

begin_restore() {
  echo begun >"$STATE/restoring"
  if has_script before_restore; then
    run_script before_restore
  fi
}

restore() {
  if has_script restore; then
    with_snapshot restore || fail "the script that restores $NAME failed"
  fi
  printf '%s\n' "$paths" | grep . | while IFS= read -r path; do
    copy=$FOLDER/.paths/$(path_key "$path")
    if [ -e "$copy" ]; then
      replace_with "$copy" "$path"
    else
      echo "The snapshot has no $path, which is left as it is"
    fi
  done
  empty_scratch
}
