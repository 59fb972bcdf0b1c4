# A second PostgreSQL beside the live one, into which a dump is loaded. It has no network, and only postgres can reach it.
# shellcheck source-path=SCRIPTDIR/..
. ./shared/system/all.sh
. ./shared/volume.sh
. ./lib/cluster.sh

locate_cluster
BIN=/usr/lib/postgresql/$MAJOR/bin
TRIAL=/var/lib/postgresql/$MAJOR/restoring

trial_sql() {
  as_postgres "$BIN/psql" --host "$TRIAL" --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 "$@"
}

# stop_trial MODE
stop_trial() {
  if as_postgres "$BIN/pg_ctl" status --pgdata "$TRIAL" >/dev/null 2>&1; then
    as_postgres "$BIN/pg_ctl" stop --silent --pgdata "$TRIAL" --mode "$1" --timeout 3600
  fi
}

remove_trial() {
  stop_trial immediate
  rm -rf "$TRIAL"
}

# Loads the dump on standard input. The first error ends the script, and removes the trial.
load_trial() {
  require_volumes /var/lib/postgresql
  remove_trial
  trap remove_trial EXIT
  trap 'exit 1' HUP TERM
  install -d -m 700 -o postgres -g postgres "$TRIAL"
  as_postgres "$BIN/initdb" --pgdata "$TRIAL" --data-checksums --auth peer --no-sync >/dev/null </dev/null
  {
    printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$TRIAL'" 'port = 5432' 'fsync = off' \
      'autovacuum = off' 'wal_level = minimal' 'max_wal_senders = 0' 'max_logical_replication_workers = 0'
    grep -E '^(shared_preload_libraries|max_locks_per_transaction)' settings.conf || true
  } >>"$TRIAL/postgresql.conf"
  as_postgres "$BIN/pg_ctl" start --silent --pgdata "$TRIAL" --log "$TRIAL/trial.log" </dev/null >/dev/null ||
    fail "A PostgreSQL for the dump does not start: $(tail -n 3 "$TRIAL/trial.log")"
  # The role postgres exists already. From version 16 on, a grant fails unless its grantor could make it again.
  LC_ALL=C sed '1,/^\\connect /{ /^CREATE ROLE postgres;$/d; /^GRANT /{ / WITH .*INHERIT /!s/ GRANTED BY .*;$/;/; }; }' |
    trial_sql --dbname postgres --output /dev/null || fail 'PostgreSQL cannot load the dump, for the reason above. Nothing was changed'
}
