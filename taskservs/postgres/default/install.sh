#!/bin/sh
# shellcheck source-path=SCRIPTDIR
set -eu
. ./shared/system/all.sh
. ./shared/listen.sh
. ./shared/network.sh
. ./shared/volume.sh
. ./lib/cluster.sh
. ./lib/generated.sh

install_software() {
  # Keeps Debian's package from making the cluster `main`, which fails on a volume that holds one already.
  echo 'create_main_cluster = false' | put_file - /etc/postgresql-common/createcluster.d/provisioning.conf
  major=$(find_major)
  # Installs the major version of any existing data, because no other can read it.
  if [ -n "$major" ] && ! is_available "postgresql-$major"; then
    fail "The data in /var/lib/postgresql/$major needs PostgreSQL $major, which this system's apt sources do not have. Use the
release of the system that the data was made on, or add a source with postgresql-$major."
  fi
  apt_install "postgresql${major:+-$major}"
}

# Makes a configuration for data that has none, as on a volume from a replaced server.
adopt_data() {
  echo "Adopting the data in $DATA"
  chown -R postgres:postgres "${DATA%/*}"
  rm -f "$DATA/postmaster.pid"
  printf '%s\n' "include_dir = 'conf.d'" "log_line_prefix = '%m [%p] %q%u@%d '" |
    put_file_unwatched - "$DATA/postgresql.conf" 644 postgres:postgres
  echo 'local all all peer' | put_file_unwatched - "$DATA/pg_hba.conf" 640 postgres:postgres
  put_file_unwatched /dev/null "$DATA/pg_ident.conf" 640 postgres:postgres
  pg_createcluster "$MAJOR" main
}

# Moves the include of conf.d to the end of postgresql.conf, so that our settings win. The last value of a setting
# counts, and pg_createcluster appends its own when it adopts data.
include_last() {
  include="include_dir = 'conf.d'"
  case $(grep -Ev '^[[:space:]]*(#|$)' "$ETC/postgresql.conf" | tail -n 1) in
    "$include"*) return ;;
  esac
  grep -v "^$include" "$ETC/postgresql.conf" >main.conf
  echo "$include" >>main.conf
  put_file_unwatched main.conf "$ETC/postgresql.conf" 644 postgres:postgres
}

# Removes what ALTER SYSTEM has set for one of our parameters, since that outranks every file. It edits the file, because
# the server may be unable to start with that value.
remove_overrides() {
  overrides=$DATA/postgresql.auto.conf
  # Only a repair does this, so that an ordinary update never undoes what someone has tuned.
  if [ -z "${PROVISIONING_REPAIR:-}" ] || [ ! -e "$overrides" ]; then
    return 0
  fi
  awk -F '[ =]' 'NR == FNR { ours[$1]; next } !(tolower($1) in ours)' postgresql.conf "$overrides" >auto.conf
  if ! cmp -s auto.conf "$overrides"; then
    put_file_unwatched auto.conf "$overrides" 600 postgres:postgres
  fi
}

# Puts back the access rules of the last install, because edited ones may shut this script out.
restore_access() {
  if [ -e "$ETC/provisioning.hba" ]; then
    put_file "$ETC/provisioning.hba" "$ETC/pg_hba.conf" 640 postgres:postgres
  fi
}

configuration() {
  echo "listen_addresses = '$(local_and "$bound" | tr ' ' ,)'"
  echo "port = $VAR_PORT"
  cat settings.conf
}

check_configuration() {
  put_file_unwatched postgresql.conf "$ETC/provisioning.draft" 640 root:postgres >/dev/null
  errors=''
  # Asking for one setting makes postgres read the whole file, without starting.
  if ! printed=$(as_postgres "/usr/lib/postgresql/$MAJOR/bin/postgres" -D "$DATA" --config-file="$ETC/provisioning.draft" -C port 2>&1); then
    errors=$printed
  fi
  rm "$ETC/provisioning.draft"
  if [ -n "$errors" ]; then
    fail "PostgreSQL refuses these settings. Nothing was changed.
$errors"
  fi
}

# Waits until the server answers, and fails if it exits. Its unit counts as started while it still recovers, and even
# if it fails to.
wait_for_server() {
  until echo 'SELECT 1' | sql >/dev/null 2>&1; do
    if ! as_postgres "/usr/lib/postgresql/$MAJOR/bin/pg_ctl" status -D "$DATA" >/dev/null; then
      fail "PostgreSQL does not start:
$(tail -n 10 "/var/log/postgresql/postgresql-$MAJOR-main.log")"
    fi
    sleep 1
  done
}

require_debian
address=$(listen_address "$VAR_LISTEN")
bound=$(bind_address "$address")
require_address "$bound"
if [ ! -e /etc/postgresql-common/createcluster.d/provisioning.conf ] && systemctl is-active --quiet 'postgresql@*'; then
  fail "A PostgreSQL that this taskserv did not install is running. Its access rules and superuser password would be
replaced. Stop it first, to have it taken over."
fi
require_volumes /var/lib/postgresql
install_software
locate_cluster
start_only_with_volumes "$UNIT" /var/lib/postgresql "$DATA"

if [ ! -e "$DATA/PG_VERSION" ]; then
  if [ -e "$ETC/postgresql.conf" ]; then
    fail "$ETC is there, but $DATA holds no data. Mount its volume, or remove $ETC to start with an empty server."
  fi
  rm -f "$LOGINS"
  pg_createcluster "$MAJOR" main -- --data-checksums
elif [ ! -e "$ETC/postgresql.conf" ]; then
  adopt_data
fi

configuration >postgresql.conf
check_configuration
keep_private "$(private_socket "$VAR_LISTEN" "$VAR_PORT")" "$VAR_TRUSTED"
include_last
remove_overrides
restore_access
put_file postgresql.conf "$ETC/conf.d/provisioning.conf" 640 root:postgres
start_after_network "$UNIT"
ensure_service "$UNIT" reload "$ETC/conf.d/provisioning.conf"
systemctl enable --quiet --now postgresql
watch_unit postgresql
# Has it read what was put back above. If it is not running, wait_for_server tells why.
systemctl reload "$UNIT" 2>/dev/null || true
wait_for_server

# Restarts only if the reload left settings unapplied, which the server lists in pg_file_settings.
pending=$(echo 'SELECT count(*) FROM pg_file_settings WHERE error IS NOT NULL' | sql)
if [ "$pending" != 0 ]; then
  echo "Running systemctl restart $UNIT"
  systemctl restart "$UNIT" || true
  wait_for_server
fi
reopen_old_ports

choose_logins
cat sql/unlogged.sql sql/access.sql | sql_with_logins >pg_hba.conf
cat sql/unlogged.sql sql/objects.sql | sql_with_logins >/dev/null
keep_logins
put_file pg_hba.conf "$ETC/provisioning.hba" 640 root:postgres >/dev/null
put_file pg_hba.conf "$ETC/pg_hba.conf" 640 postgres:postgres
# Loads the access rules. A reload ends no session, so it is done every time.
systemctl reload "$UNIT"

for part in settings roles databases; do
  watch_command "its $part" ". ./lib/cluster.sh && . ./lib/generated.sh && locate_cluster && watched_sql <sql/watch-$part.sql"
done

output host "$(client_address "$address")"
output port "$VAR_PORT"
output_login "$(client_address "$address")"
output software_version "$(package_version "postgresql-$MAJOR")"
