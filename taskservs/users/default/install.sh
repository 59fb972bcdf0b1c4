#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2154
set -eu
. ./shared/debian.sh
require_debian
. ./shared/login.sh
. ./lib/access.sh
. ./lib/lockout.sh
# shellcheck source=/dev/null
. ./accounts

check() {
  refuse_lockout
  if [ "$state" = absent ]; then
    ! exists "$name" || [ "$(id -u "$name")" -ge 1000 ] || fail "$name is a system account, so it is not removed"
    return
  fi
  [ "$shell" = - ] || [ -x "$shell" ] || fail "The shell $shell of $name is not installed"
  [ "$sudo" = false ] || echo "$name" >>sudoers
  [ "$keys" != - ] || return 0
  echo "$name" >>keyed
  number=0
  printf '%s\n' "$keys" | while read -r line; do
    number=$((number + 1))
    [ -z "$line" ] || [ -n "$(fingerprint_of "$line")" ] || fail "Key $number of $name is not an SSH public key"
  done
}

create() {
  if getent group "$name" >/dev/null; then set -- --gid "$name"; else set -- --user-group; fi
  # sshd may refuse a locked account, which is what useradd makes by default. No password matches a star.
  useradd --create-home --shell /bin/bash --password '*' "$@" "$name"
  echo "Made the account $name"
}

grant() {
  [ "$state" = present ] || return 0
  exists "$name" || create
  [ "$shell" = - ] || usermod --shell "$shell" "$name"
  if [ "$groups" != - ]; then
    for group in $(echo "$groups" | tr , ' '); do groupadd --force "$group"; done
    usermod --groups "$groups" "$name"
  fi
  [ "$keys" != - ] || return 0
  if [ "$name" = "$LOGIN" ]; then
    held=$(needed_keys "$keys")
    # sshd goes by the first line that matches.
    keys=$(printf '%s\n' "$held" "$keys" | sed '/^$/d')
  fi
  write_keys "$name" "$keys"
}

remove() {
  if [ "$state" = present ] || ! exists "$name"; then return; fi
  # The next account with this number would inherit the home folder, and the keys in it.
  [ ! -d "$(getent passwd "$name" | cut -d: -f6)" ] || write_keys "$name" ''
  if [ "$VAR_DELETE_DATA" = true ]; then set -- --remove; fi
  userdel "$@" "$name" || fail "$name has lost its keys and sudo, but cannot be removed. End its processes, and run this again."
  echo "Removed the account $name"
}

note_listed() {
  echo "$name" >>listed
}

tee listed keyed sudoers </dev/null
each_account note_listed
each_account check
if [ "$LOGIN" != root ] && has_sudo_rule "$LOGIN" && ! grep -qxF "$LOGIN" sudoers; then
  fail "This run is logged in as $LOGIN, so it does not take sudo from that account. Log in as another account for that."
fi

held=''
keyed_accounts | sort -u - keyed >known
put_file known "$KEYED" 600 >/dev/null
each_account grant
# shellcheck disable=SC2046
write_sudoers $(cat sudoers)
for dropped in $(keyed_accounts); do
  if grep -qxF "$dropped" listed || ! exists "$dropped"; then continue; fi
  [ "$dropped" != "$LOGIN" ] || fail "This run is logged in as $LOGIN, so that account must stay in the list."
  write_keys "$dropped" ''
done
sort -u keyed | put_file - "$KEYED" 600 >/dev/null
each_account remove

[ -z "$held" ] || fail "The new keys of $LOGIN are in place, but this run may depend on one that is to go, so that was kept:
$(printf '%s\n' "$held" | ssh-keygen -l -f -)
Run this again with a new key (ssh.key, or PROVISIONING_SSH_KEY), which proves that it works."
