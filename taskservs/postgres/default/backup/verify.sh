# Loads the dump into a PostgreSQL of its own, and counts the rows of every table.
# shellcheck source-path=SCRIPTDIR/..
. ./backup/trial.sh

load_trial
trial_sql --dbname postgres --command 'SELECT datname FROM pg_database WHERE NOT datistemplate ORDER BY 1' |
  while IFS= read -r database; do
    PGDATABASE=$database trial_sql <backup/count.sql
  done
