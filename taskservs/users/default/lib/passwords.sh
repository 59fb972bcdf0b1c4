# Keeps an account that has no password from getting one, with which it could log in without a key.

# The accounts that had no password at the last install. One that came with a password is not among them, and keeps it.
PASSWORDLESS=/var/lib/provisioning-users/v1/passwordless

# password_state NAME: prints `locked` if no password logs in, and otherwise `unlocked`. An empty one is unlocked.
password_state() {
  case $(getent shadow "$1" | cut -d: -f2) in
    '!'* | '*'*) echo locked ;;
    *) echo unlocked ;;
  esac
}

# keep_passwordless NAME: in a repair, removes a password that it has got since the last install. If it then has none,
# this watches that, and adds the name to the file `passwordless`.
keep_passwordless() {
  if [ "$(password_state "$1")" = unlocked ]; then
    if [ -z "${PROVISIONING_REPAIR:-}" ] || ! grep -qsxF "$1" "$PASSWORDLESS"; then
      return 0
    fi
    usermod --password '*' "$1"
    echo "Removed the password of $1"
  fi
  echo "$1" >>passwordless
  watch_command "the password of $1" ". ./lib/passwords.sh && password_state $1"
}
