# Puts the key that new-host-key.sh has made in the place of the first one. Open connections stay.
# Given: next, the path of the new key.
# shellcheck disable=SC2154
set -eu
key=/etc/ssh/ssh_host_ed25519_key

cp -p "$next" "$key.$$"
ssh-keygen -y -f "$next" >"$key.pub.$$"
chmod 644 "$key.pub.$$"
sync "$key.$$" "$key.pub.$$"
mv -f "$key.$$" "$key"
mv -f "$key.pub.$$" "$key.pub"
sync /etc/ssh

if [ -d /run/systemd/system ]; then
  systemctl try-restart ssh.service 2>/dev/null || systemctl try-restart sshd.service
else
  kill -HUP "$(cat /run/sshd.pid)"
fi
