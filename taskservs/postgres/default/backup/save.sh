# Writes the roles and all databases as SQL. Each database is read in one transaction.
# shellcheck source-path=SCRIPTDIR/..
. ./shared/system/all.sh
. ./lib/cluster.sh

locate_cluster
as_postgres "/usr/lib/postgresql/$MAJOR/bin/pg_dumpall" --port "$VAR_PORT" --no-tablespaces
