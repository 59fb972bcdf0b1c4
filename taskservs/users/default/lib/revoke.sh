# Takes away the sudo that an account has from elsewhere, as the first account of a cloud server does.

SUDO_GROUPS='sudo admin wheel'
# The rules that a server's first boot writes: those of cloud-init, of Debian's older cloud images, and of the container
# provider. Other files are an administrator's, and are not edited.
FIRST_BOOT_RULES='90-cloud-init-users debian-cloud-init 90-provisioning-login'

# gives_sudo GROUP: true if a rule names it. Debian has one only for `sudo`, and Ubuntu for `admin` too.
gives_sudo() {
  grep -Eqs "^[[:space:]]*%${1}[[:space:]]" /etc/sudoers /etc/sudoers.d/*
}

# check_revocation NAME GROUPS: fails if GROUPS, which are separated by commas, would give sudo back.
check_revocation() {
  for group in $SUDO_GROUPS; do
    if gives_sudo "$group" && echo "$2" | tr , '\n' | grep -qxF "$group"; then
      fail "$1 has \"sudo: false\", but its group $group gives sudo. Drop one of the two."
    fi
  done
}

# remove_first_boot_rules NAME
remove_first_boot_rules() {
  for rules in $FIRST_BOOT_RULES; do
    file=/etc/sudoers.d/$rules
    if [ ! -e "$file" ]; then
      continue
    fi
    # In awk, `$1 ""` compares as text.
    awk -v name="$1" '$1 "" != name && $1 != "\"" name "\""' "$file" >rules.draft
    if ! cmp -s rules.draft "$file"; then
      # Checks what is left, because a broken file could cost the operator's sudo too.
      if command -v visudo >/dev/null && ! visudo --quiet --check --file rules.draft; then
        fail "$file would be broken without the rules of $1. Edit it with visudo."
      fi
      put_file_unwatched rules.draft "$file" 440
    fi
  done
}

# revoke_sudo NAME. root needs no sudo, and its rules are left alone.
revoke_sudo() {
  if [ "$1" = root ]; then
    return 0
  fi
  remove_first_boot_rules "$1"
  for group in $SUDO_GROUPS; do
    if gives_sudo "$group" && getent group "$group" | cut -d: -f4 | tr , '\n' | grep -qxF "$1"; then
      gpasswd --delete "$1" "$group"
    fi
  done
}

# sudo_rules_of NAME: asks sudo itself, which also knows aliases, other groups and other files.
sudo_rules_of() {
  if [ "$1" != root ] && command -v sudo >/dev/null; then
    LC_ALL=C sudo --list --other-user "$1" 2>/dev/null | awk 'listed; /may run the following/ { listed = 1 }'
  fi
}

# require_no_sudo NAME
require_no_sudo() {
  allowed=$(sudo_rules_of "$1")
  if [ -n "$allowed" ]; then
    fail "$1 has \"sudo: false\", but a rule that this taskserv does not edit still allows it:
$allowed
Remove that from /etc/sudoers or /etc/sudoers.d, or leave \"sudo\" out for $1."
  fi
}
