# Finds Debian's cluster "main", which is one server and its data.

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
