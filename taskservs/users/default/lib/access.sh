# An account's keys and sudo rule.

SUDOERS=/etc/sudoers.d/provisioning-users
# The accounts whose keys this taskserv has written, so that it can remove them later.
KEYED=/var/lib/provisioning-users/v1/keyed

exists() {
  getent passwd "$1" >/dev/null
}

# as_account NAME SCRIPT: runs the script as that account, in its home folder. Run as root, it would follow any link
# that the account has put there.
as_account() {
  setpriv --reuid "$1" --regid "$(id -g "$1")" --init-groups \
    sh -ec "cd \"\$1\"; $2" sh "$(getent passwd "$1" | cut -d: -f6)"
}

read_keys() {
  as_account "$1" '[ ! -e .ssh/authorized_keys ] || cat .ssh/authorized_keys'
}

# Prints the key file and its folder if anyone may write to them. sshd then refuses the keys.
exposed_key_files() {
  as_account "$1" '[ ! -e .ssh/authorized_keys ] || find -H .ssh .ssh/authorized_keys -maxdepth 0 -perm -o=w'
}

# write_keys NAME KEYS
write_keys() {
  if [ "$(read_keys "$1")" = "$2" ] && [ -z "$(exposed_key_files "$1")" ]; then
    return 0
  fi
  printf '%s\n' "$2" | as_account "$1" 'umask 077; mkdir -p .ssh; cd .ssh; chmod o-w .; rm -f authorized_keys.new
    cat >authorized_keys.new; sync authorized_keys.new; mv -f authorized_keys.new authorized_keys'
  echo "Wrote the keys of $1"
}

# Prints nothing for a line that is no public key.
fingerprint_of() {
  printf '%s\n' "$1" | ssh-keygen -l -E sha256 -f - 2>/dev/null | cut -d' ' -f2
}

keyed_accounts() {
  if [ -e "$KEYED" ]; then
    cat "$KEYED"
  fi
}

has_sudo_rule() {
  grep -qsF "\"$1\" " "$SUDOERS"
}

# write_sudoers NAME…
write_sudoers() {
  if [ $# -eq 0 ]; then
    rm -f "$SUDOERS"
    return
  fi
  apt_install sudo
  printf '"%s" ALL=(ALL:ALL) NOPASSWD: ALL\n' "$@" >sudoers.draft
  visudo --quiet --check --file sudoers.draft
  put_file sudoers.draft "$SUDOERS" 440
}
