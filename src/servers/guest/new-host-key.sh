# Makes a host key that has never left this server, and reports its public half. sshd does not use it yet.
# Every run gets the same key, so that two runs at once, or one after a kill, agree on it.
# Given: first, the fingerprint of the key from the user data; next, the path of the new key.
# shellcheck disable=SC2154
set -eu

if [ ! -w /etc/ssh ]; then
  echo 'impossible=the login is not root, and "sudo" is false' >>"$PROVISIONING_OUTPUT"
  exit
fi
if [ ! -e "$next" ]; then
  if ! ssh-keygen -l -f /etc/ssh/ssh_host_ed25519_key | grep -qF "$first" && [ ! -e "$next" ]; then
    echo 'impossible=it is not in /etc/ssh/ssh_host_ed25519_key' >>"$PROVISIONING_OUTPUT"
    exit
  fi
  rm -f "$next.$$"
  ssh-keygen -q -t ed25519 -N '' -C '' -f "$next.$$"
  # The key reaches the disk before it gets its name, so that a power cut leaves no empty file.
  sync "$next.$$"
  ln "$next.$$" "$next" 2>/dev/null || [ -e "$next" ]
  rm -f "$next.$$" "$next.$$.pub"
fi
sync /etc/ssh
public=$(ssh-keygen -y -f "$next")
echo "key=$public" >>"$PROVISIONING_OUTPUT"
