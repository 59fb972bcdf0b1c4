# Refuses changes after which the operator could no longer log in.

LOGIN=$(login_user)
# If the connection has dropped, the account that called sudo or doas is the login.
LOGIN=${LOGIN:-${SUDO_USER:-${DOAS_USER:-root}}}

# Fails if the settings remove the operator's own account, or take its sudo, its shell or a group. Reads the variables
# of each_account.
# shellcheck disable=SC2154
refuse_lockout() {
  if [ "$name" != "$LOGIN" ]; then
    return 0
  fi
  advice="Log in as another account for that."
  [ "$state" = present ] || fail "This run is logged in as $name, so it does not remove that account. $advice"
  if [ "$sudo" = false ] && [ "$name" != root ]; then
    fail "This run is logged in as $name and needs its sudo, so it does not take sudo from that account. Give another account
sudo and your key, apply, and make that one ssh.user. Or leave \"sudo\" out for $name."
  fi
  if [ "$shell" != - ] && ! grep -qxF "$shell" /etc/shells; then
    fail "This run is logged in as $name, so it does not give it $shell, which is not in /etc/shells. $advice"
  fi
  if [ "$groups" = - ]; then
    return 0
  fi
  # Every group must stay, because sudo or sshd may depend on any of them.
  for group in $(id -nG "$name"); do
    case ,$groups,$(id -ng "$name"), in
      *,"$group",*) ;;
      *) fail "This run is logged in as $name, so it does not take it out of the group $group. $advice" ;;
    esac
  done
}

# needed_keys WANTED: prints the lines of the login's authorized_keys that WANTED drops, and that this run may have
# logged in with. If the key of this login is not known, that can be any line.
needed_keys() (
  used=$(login_fingerprint)
  # A key that gains options, such as from= or command=, counts as dropped.
  unrestricted=$(printf '%s\n' "$1" | grep -E '^(ssh|ecdsa|sk)-' | while read -r line; do fingerprint_of "$line"; done)
  present=$(read_keys "$LOGIN")
  printf '%s\n' "$present" | while read -r line; do
    fingerprint=$(fingerprint_of "$line")
    if [ -n "$fingerprint" ] && [ "$fingerprint" = "${used:-$fingerprint}" ]; then
      if ! printf '%s\n' "$1" "$unrestricted" | grep -qxF -e "$line" -e "$fingerprint"; then
        printf '%s\n' "$line"
      fi
    fi
  done
)
