# Prints the number that PostgreSQL gave this data when it was made.
# shellcheck source-path=SCRIPTDIR/..
. ./shared/system/all.sh
. ./lib/cluster.sh

locate_cluster
"/usr/lib/postgresql/$MAJOR/bin/pg_controldata" "$DATA" | grep '^Database system identifier'
