# Loads the dump beside the live data, and swaps the two only once all of it has loaded. install.sh then starts the server.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/trial.sh
. ./shared/backup.sh

rm -rf "$DATA.replaced"
load_trial
as_postgres "$BIN/vacuumdb" --host "$TRIAL" --all --analyze-only --quiet
stop_trial fast
# Debian keeps these in /etc. What ALTER SYSTEM has set belongs to the server, and is not in the dump.
rm "$TRIAL/postgresql.conf" "$TRIAL/pg_hba.conf" "$TRIAL/pg_ident.conf" "$TRIAL/trial.log"
if [ -e "$DATA/postgresql.auto.conf" ]; then
  cp -p "$DATA/postgresql.auto.conf" "$TRIAL/"
fi
sync --file-system "$TRIAL"

systemctl stop "$UNIT"
if mountpoint -q "$DATA"; then
  replace_with "$TRIAL" "$DATA"
  sync --file-system "$DATA"
else
  [ ! -e "$DATA" ] || mv "$DATA" "$DATA.replaced"
  mv "$TRIAL" "$DATA"
  rm -rf "$DATA.replaced"
fi
