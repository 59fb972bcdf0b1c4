#!/bin/sh
set -eu
. ./shared/system/all.sh
. ./shared/block.sh

set_timezone() {
  apt_ensure tzdata
  zone=/usr/share/zoneinfo/$VAR_TIMEZONE
  # Installs the older names, such as US/Eastern, which Debian 13 has in a package of their own.
  if [ ! -e "$zone" ] && is_available tzdata-legacy; then
    apt_ensure tzdata-legacy
  fi
  [ "$(head -c 4 "$zone" 2>/dev/null)" = TZif ] ||
    fail "There is no time zone $VAR_TIMEZONE. \"timedatectl list-timezones\" lists them."
  if [ "$(readlink /etc/localtime)" != "$zone" ]; then
    ln -sfn "$zone" /etc/localtime
  fi
  if [ -e /etc/timezone ]; then
    echo "$VAR_TIMEZONE" | put_file_unwatched - /etc/timezone
  fi
  # Watches where the link leads, because tzdata and timedatectl each spell it their own way.
  watch_command 'the time zone' 'realpath /etc/localtime'
}

set_hostname() {
  if [ "$(uname -n)" != "$PROVISIONING_HOSTNAME" ] && ! hostname "$PROVISIONING_HOSTNAME"; then
    fail "This server cannot take the hostname $PROVISIONING_HOSTNAME. \"set_hostname: false\" leaves it alone."
  fi
  if [ "$(cat /etc/hostname)" != "$PROVISIONING_HOSTNAME" ]; then
    if mountpoint -q /etc/hostname; then
      # Writes in place, because in many containers the file cannot be replaced.
      echo "$PROVISIONING_HOSTNAME" >/etc/hostname
    else
      echo "$PROVISIONING_HOSTNAME" | put_file_unwatched - /etc/hostname
    fi
  fi
  watch_command 'the hostname' 'uname -n && cat /etc/hostname'
}

# Prints the lines for /etc/hosts. It leaves out a server whose address is a DNS name or missing, and adds this server's
# own name if no line has it.
host_lines() {
  awk -v own="$(uname -n)" '
    NF == 2 && $1 ~ /^[0-9.]+$|:/ { print; if ($2 == own) found = 1 }
    END { if (!found && ENVIRON["VAR_SET_HOSTNAME"] == "true") print "127.0.1.1", own }' hosts
}

require_debian
if [ -n "$VAR_TIMEZONE" ]; then
  set_timezone
fi
if [ "$VAR_SET_HOSTNAME" != false ]; then
  set_hostname
fi

lines=$(host_lines)
# cloud-init's template gets the lines too, because cloud-init may rewrite /etc/hosts from it at each boot.
for file in /etc/hosts /etc/cloud/templates/hosts.debian.tmpl; do
  if [ -e "$file" ]; then
    put_block "$file" "$lines"
  fi
done

packages=$(cat packages)
# shellcheck disable=SC2086
apt_ensure $packages
for package in $packages; do
  # Watches that it is installed and not its version, because an upgrade is no drift.
  watch_command "the package $package" ". ./shared/system/apt.sh && is_installed $package"
done

output software_version "$(sed -n 's/^VERSION_ID="\(.*\)"/\1/p' /etc/os-release)"
