#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2154
set -eu
. ./shared/system/all.sh
require_debian
. ./shared/login.sh
. ./lib/access.sh
. ./lib/lockout.sh
. ./lib/passwords.sh
. ./lib/revoke.sh
# shellcheck source=/dev/null
. ./accounts

# These functions are called by each_account, which sets $name, $state, $sudo, $shell, $groups, $keys and
# $allow_password.

# Checks the account, and adds its name to the files `sudoers` and `keyed` if it gets sudo or keys.
check_account() {
  refuse_lockout
  if [ "$state" = absent ]; then
    if exists "$name" && [ "$(id -u "$name")" -lt 1000 ]; then
      fail "$name is a system account, so it is not removed"
    fi
    return 0
  fi
  if [ "$shell" != - ] && [ ! -x "$shell" ]; then
    fail "The shell $shell of $name is not installed"
  fi
  case $sudo in
    true) echo "$name" >>sudoers ;;
    false) check_revocation "$name" "$groups" ;;
  esac
  if [ "$keys" = - ]; then
    return 0
  fi
  echo "$name" >>keyed
  number=0
  printf '%s\n' "$keys" | while read -r line; do
    number=$((number + 1))
    if [ -n "$line" ] && [ -z "$(fingerprint_of "$line")" ]; then
      fail "Key $number of $name is not an SSH public key"
    fi
  done
}

create_account() {
  if getent group "$name" >/dev/null; then
    set -- --gid "$name"
  else
    set -- --user-group
  fi
  # The hash * matches no password. useradd's default would lock the account, and sshd may then refuse its keys too.
  useradd --create-home --shell /bin/bash --password '*' "$@" "$name"
  echo "Made the account $name"
}

update_account() {
  if [ "$state" != present ]; then
    return 0
  fi
  if ! exists "$name"; then
    create_account
  fi
  if [ "$allow_password" = false ]; then
    keep_passwordless "$name"
  fi
  if [ "$shell" != - ]; then
    usermod --shell "$shell" "$name"
  fi
  if [ "$groups" != - ]; then
    for group in $(echo "$groups" | tr , ' '); do groupadd --force "$group"; done
    usermod --groups "$groups" "$name"
  fi
  if [ "$keys" = - ]; then
    return 0
  fi
  if [ "$name" = "$LOGIN" ]; then
    # Keeps a key that this run may have logged in with. It goes first, because sshd uses the first line that matches.
    kept_keys=$(needed_keys "$keys")
    keys=$(printf '%s\n' "$kept_keys" "$keys" | sed '/^$/d')
  fi
  write_keys "$name" "$keys"
}

revoke_unwanted_sudo() {
  if [ "$state" = absent ]; then
    # Removes its rules too, which would give sudo to a later account of the same name.
    remove_first_boot_rules "$name"
  elif [ "$sudo" = false ]; then
    revoke_sudo "$name"
  fi
}

confirm_no_sudo() {
  if [ "$state" = present ] && [ "$sudo" = false ]; then
    require_no_sudo "$name"
  fi
}

remove_account() {
  if [ "$state" = present ] || ! exists "$name"; then
    return
  fi
  # Empties its keys first, because a later account with the same user ID would own the home folder and accept them.
  if [ -d "$(getent passwd "$name" | cut -d: -f6)" ]; then
    write_keys "$name" ''
  fi
  if [ "$VAR_DELETE_DATA" = true ]; then
    set -- --remove
  fi
  userdel "$@" "$name" || fail "$name has lost its keys and sudo, but cannot be removed. End its processes, and run this again."
  echo "Removed the account $name"
}

# Watches only what the settings decide, because the rest is for the account and for other packages to change.
watch_account() {
  watch_command "the account $name" "id -un $name"
  if [ "$state" = absent ]; then
    return 0
  fi
  if [ "$shell" != - ]; then
    watch_command "the shell of $name" "getent passwd $name | cut -d: -f7"
  fi
  if [ "$groups" != - ]; then
    watch_command "the groups of $name" "id -nG $name | xargs -n 1 | LC_ALL=C sort"
  fi
  if [ "$keys" != - ]; then
    watch_command "the keys of $name" ". ./lib/access.sh && read_keys $name && exposed_key_files $name"
  fi
  if [ "$sudo" = false ]; then
    watch_command "the sudo rules of $name" ". ./lib/revoke.sh && sudo_rules_of $name"
  fi
}

add_to_listed() {
  echo "$name" >>listed
}

: >listed
: >keyed
: >passwordless
: >sudoers
each_account add_to_listed
each_account check_account
if [ "$LOGIN" != root ] && has_sudo_rule "$LOGIN" && ! grep -qxF "$LOGIN" sudoers; then
  fail "This run is logged in as $LOGIN, so it does not take sudo from that account. Log in as another account for that."
fi

kept_keys=''
# Records the accounts before their keys are written, so that the keys can be removed after an interrupted run too.
keyed_accounts | sort -u - keyed >known
put_file known "$KEYED" 600 >/dev/null
each_account update_account
put_file passwordless "$PASSWORDLESS" 600 >/dev/null
# shellcheck disable=SC2046
write_sudoers $(cat sudoers)
each_account revoke_unwanted_sudo
# Removes the keys of accounts that have left the list.
for dropped in $(keyed_accounts); do
  if grep -qxF "$dropped" listed || ! exists "$dropped"; then
    continue
  fi
  if [ "$dropped" = "$LOGIN" ]; then
    fail "This run is logged in as $LOGIN, so that account must stay in the list."
  fi
  write_keys "$dropped" ''
done
sort -u keyed | put_file - "$KEYED" 600 >/dev/null
each_account remove_account
each_account confirm_no_sudo
each_account watch_account
# Watches the file also where there is none, so that a new one shows.
watch_path "$SUDOERS"

if [ -n "$kept_keys" ]; then
  fail "The new keys of $LOGIN are in place, but this run may depend on one that is to go, so that was kept:
$(printf '%s\n' "$kept_keys" | ssh-keygen -l -f -)
Run this again with a new key (ssh.key, or PROVISIONING_SSH_KEY), which proves that it works."
fi
