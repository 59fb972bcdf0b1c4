# What must stay, for the operator to come back.

LOGIN=$(login_user)
# Without a live connection to ask, sudo still tells who called it.
LOGIN=${LOGIN:-${SUDO_USER:-${DOAS_USER:-root}}}

# Reads the variables of each_account.
# shellcheck disable=SC2154
refuse_lockout() {
  [ "$name" = "$LOGIN" ] || return 0
  advice="Log in as another account for that."
  [ "$state" = present ] || fail "This run is logged in as $name, so it does not remove that account. $advice"
  if [ "$shell" != - ] && ! grep -qxF "$shell" /etc/shells; then
    fail "This run is logged in as $name, so it does not give it $shell, which is not in /etc/shells. $advice"
  fi
  [ "$groups" != - ] || return 0
  # Any group may be what sudo or sshd goes by.
  for group in $(id -nG "$name"); do
    case ,$groups,$(id -ng "$name"), in
      *,"$group",*) ;;
      *) fail "This run is logged in as $name, so it does not take it out of the group $group. $advice" ;;
    esac
  done
}

# needed_keys WANTED: the lines of the login's authorized_keys that this run may have come in by, and that WANTED drops.
needed_keys() (
  used=$(login_fingerprint)
  # A key that gains options, such as from= or command=, counts as dropped.
  unrestricted=$(printf '%s\n' "$1" | grep -E '^(ssh|ecdsa|sk)-' | while read -r line; do fingerprint_of "$line"; done)
  present=$(read_keys "$LOGIN")
  printf '%s\n' "$present" | while read -r line; do
    fingerprint=$(fingerprint_of "$line")
    if [ -n "$fingerprint" ] && [ "$fingerprint" = "${used:-$fingerprint}" ]; then
      printf '%s\n' "$1" "$unrestricted" | grep -qxF -e "$line" -e "$fingerprint" || printf '%s\n' "$line"
    fi
  done
)
