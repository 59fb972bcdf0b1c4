#!/bin/sh
# run COMMAND…             runs a command with this version's user, sandbox, code and environment
# run --as UNIT COMMAND…   the same with the code in the folder `release`, after stopping what an interrupted run has left
set -eu
here=$(dirname "$(realpath "$0")")
version=${here##*/} unit=''
if [ "${1:-}" = --as ]; then
  version=release unit=$2
  shift 2
  systemctl stop "$unit" 2>/dev/null || true
fi
# Doubles each dollar sign, which systemd would take for a variable. The dot keeps a line break at the end.
for word; do
  shift
  word=$(printf '%s.' "$word" | sed 's/\$/$$/g')
  set -- "$@" "${word%.}"
done
# Builds the arguments from their end. env looks the program up from within the app's folder.
set -- -- /usr/bin/env "$@"
while IFS= read -r property; do
  set -- "--property=$property" "$@"
done <"$here/properties"
exec systemd-run --quiet --wait --collect --pty --pipe ${unit:+"--unit=$unit"} \
  "--property=WorkingDirectory=$(cat "$here/code-folder")/$version/code" "--property=EnvironmentFile=$here/environment" "$@"
