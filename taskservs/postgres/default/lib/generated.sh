# The variable `generated`. Each rotation has its own login, DATABASE_vN, which acts as the role DATABASE.
# Passwords are held in shell variables only inside a subshell with `set +x`, so that --debug does not log them.

# Lines of LOGIN PASSWORD: the current one, and the one before it until that is revoked. It is beside the data, so a
# server that takes over the volume has the same passwords.
LOGINS=/var/lib/postgresql/provisioning-logins

# kept_login LINE
kept_login() {
  if [ -e "$LOGINS" ]; then
    sed -n "$1s/ .*//p" "$LOGINS"
  fi
}

# Prints the line of this login, with a new password if none is kept.
line_for() (
  set +x
  if ! grep -s "^$1 " "$LOGINS"; then
    password=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
    [ "${#password}" = 48 ] || fail 'No password could be read from /dev/urandom'
    printf '%s %s\n' "$1" "$password"
  fi
)

# Writes the file `logins`, which is what LOGINS is to become.
choose_logins() {
  wanted=$(cat generated-login)
  install -m 600 /dev/null logins
  if [ -z "$wanted" ]; then
    return 0
  fi
  line_for "$wanted" >>logins
  if [ -e "$LOGINS" ]; then
    grep -v -m 1 "^$wanted " "$LOGINS" >>logins || true
  fi
  oldest=$(kept_login 2)
  if [ -n "$oldest" ] && ! grep -q "^$oldest " logins; then
    revoke_login "$oldest" "Put the rotation back to that of $(kept_login 1) and apply, so that they move on first."
  fi
}

# Call it once the logins work. Until then no client has been told of the new one, so it must not count as a rotation.
keep_logins() {
  if [ -s logins ]; then
    put_file_unwatched logins "$LOGINS" 600
    sync "${LOGINS%/*}"
  else
    rm -f "$LOGINS"
  fi
  rm logins
}

# revoke_login LOGIN ADVICE: refuses while it has sessions, which show that a client has not got the newer login yet.
revoke_login() {
  clients=$(echo "SELECT string_agg(DISTINCT host(client_addr), ', ') FROM pg_stat_activity WHERE usename = '$1'" | sql)
  if [ -n "$clients" ] && [ "$VAR_END_SESSIONS" != true ]; then
    fail "Clients at $clients still use the login $1, so it was not revoked. $2
To cut them off: provisioning taskserv run $PROVISIONING_NAME revoke --var end_sessions=true"
  fi
  sql >/dev/null <<END
SELECT format('ALTER ROLE %I NOLOGIN PASSWORD NULL', rolname) FROM pg_roles WHERE rolname = '$1' \\gexec
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '$1';
END
  echo "Revoked the login $1"
}

# with_member OBJECT MEMBER: prints the JSON object with one more member.
with_member() {
  if [ "$1" = '{}' ]; then
    printf '{%s}' "$2"
  else
    printf '{%s,%s' "$2" "${1#?}"
  fi
}

add_generated_database() {
  database=$(sed 's/_v[0-9]*$//' generated-login)
  if [ -n "$database" ]; then
    VAR_DATABASES=$(with_member "$VAR_DATABASES" "\"$database\":{\"owner\":\"$database\"}")
  fi
}

# Runs SQL as if the file `logins` were part of `roles`, and their database part of `databases`.
sql_with_logins() (
  set +x
  add_generated_database
  while read -r login password; do
    VAR_ROLES=$(with_member "$VAR_ROLES" "\"$login\":{\"password\":\"$password\",\"acts_as\":\"${login%_v*}\"}")
  done <logins
  sql
)

# Runs one of sql/watch-*.sql.
watched_sql() (
  add_generated_database
  PREVIOUS_LOGIN=$(kept_login 2)
  export PREVIOUS_LOGIN
  sql
)

# output_login ADDRESS
output_login() (
  set +x
  login='' password='' url=''
  case $1 in
    *:*) host=[$1] ;;
    *) host=$1 ;;
  esac
  if [ -e "$LOGINS" ]; then
    read -r login password <"$LOGINS"
    url=postgres://$login:$password@$host:$VAR_PORT/${login%_v*}
  fi
  output url "$url"
  output login "$login"
  output login_password "$password"
)
