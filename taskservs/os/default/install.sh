#!/bin/sh
set -eu
. ./shared/debian.sh
. ./shared/block.sh

set_timezone() {
  apt_ensure tzdata
  zone=/usr/share/zoneinfo/$VAR_TIMEZONE
  [ "$(head -c 4 "$zone" 2>/dev/null)" = TZif ] ||
    fail "There is no time zone $VAR_TIMEZONE. \"timedatectl list-timezones\" lists them."
  [ "$(readlink /etc/localtime)" = "$zone" ] || ln -sfn "$zone" /etc/localtime
  [ ! -e /etc/timezone ] || echo "$VAR_TIMEZONE" | put_file - /etc/timezone
}

set_hostname() {
  if [ "$(uname -n)" != "$PROVISIONING_HOSTNAME" ] && ! hostname "$PROVISIONING_HOSTNAME"; then
    fail "This server cannot take the hostname $PROVISIONING_HOSTNAME. \"set_hostname: false\" leaves it alone."
  fi
  [ "$(cat /etc/hostname)" = "$PROVISIONING_HOSTNAME" ] || echo "$PROVISIONING_HOSTNAME" | put_file - /etc/hostname
}

# Leaves out a server whose address is a DNS name, or that has none.
host_lines() {
  awk -v own="$(uname -n)" '
    NF == 2 && $1 ~ /^[0-9.]+$|:/ { print; if ($2 == own) found = 1 }
    END { if (!found && ENVIRON["VAR_SET_HOSTNAME"] == "true") print "127.0.1.1", own }' hosts
}

require_debian
[ -z "$VAR_TIMEZONE" ] || set_timezone
[ "$VAR_SET_HOSTNAME" = false ] || set_hostname

lines=$(host_lines)
# cloud-init may make /etc/hosts anew from its template at each boot.
for file in /etc/hosts /etc/cloud/templates/hosts.debian.tmpl; do
  [ ! -e "$file" ] || put_block "$file" "$lines"
done

# shellcheck disable=SC2046
apt_ensure $(cat packages)

output software_version "$(sed -n 's/^VERSION_ID="\(.*\)"/\1/p' /etc/os-release)"
