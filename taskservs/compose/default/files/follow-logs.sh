#!/bin/sh
# Prints what the containers print, for the journal. Arguments: the project's `compose` command, and a file in /run that
# holds the time up to which that has been done.
set -eu
compose=$1 position=$2

note_position() {
  date +%s.%N >"$position"
}

trap 'note_position; exit 0' TERM
while true; do
  # Asking a stopped Docker would start it, through its socket.
  if systemctl is-active --quiet docker; then
    if [ ! -s "$position" ]; then
      date --date "$(systemctl show --property InactiveExitTimestamp --value docker)" +%s >"$position"
    fi
    # This ends when Docker or the last container does.
    "$compose" logs --follow --no-color --since "$(cat "$position")" || true
    note_position
  fi
  sleep 2
done
