# Finds Debian's cluster "main", which is one server and its data, and talks to it.

# Prints the major version of the data on this server; otherwise that of the installed software, if any.
find_major() {
  for pattern in '/var/lib/postgresql/*/main/PG_VERSION' '/usr/lib/postgresql/*/bin/postgres'; do
    # shellcheck disable=SC2086
    printf '%s\n' $pattern | cut -d/ -f5 | grep -E '^[0-9]+$' | sort -rn
  done | head -n 1
}

# shellcheck disable=SC2034
locate_cluster() {
  MAJOR=$(find_major)
  DATA=/var/lib/postgresql/$MAJOR/main
  ETC=/etc/postgresql/$MAJOR/main
  UNIT=postgresql@$MAJOR-main
}

as_postgres() (
  cd /
  setpriv --reuid postgres --regid postgres --init-groups env HOME=/var/lib/postgresql "$@"
)

# Runs the SQL on standard input. The port comes from the running server, which may not have the new one yet.
sql() {
  as_postgres "/usr/lib/postgresql/$MAJOR/bin/psql" --port "$(sed -n 4p "$DATA/postmaster.pid")" --dbname postgres \
    --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 --set VERBOSITY=terse
}
