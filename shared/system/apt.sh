# Packages on Debian and Ubuntu. Needs base.sh and files.sh.

export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1

require_debian() (
  ID='' ID_LIKE='' PRETTY_NAME=$(uname -s)
  # shellcheck source=/dev/null
  [ ! -r /etc/os-release ] || . /etc/os-release
  case " $ID $ID_LIKE " in
    *' debian '* | *' ubuntu '*) ;;
    *) fail "$PROVISIONING_NAME needs Debian or Ubuntu, but $PROVISIONING_HOSTNAME runs $PRETTY_NAME" ;;
  esac
  [ -d /run/systemd/system ] || fail "$PROVISIONING_NAME needs systemd, which $PROVISIONING_HOSTNAME does not run"
)

is_installed() {
  [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

# The software's own version, without Debian's epoch and revision.
package_version() {
  dpkg-query --show --showformat='${source:Upstream-Version}' "$1"
}

# Repeats a command for as long as it finds a lock of apt or dpkg taken; the script's timeout is the limit.
# apt's own DPkg::Lock::Timeout covers neither the lists nor the download folder.
with_apt_lock() (
  waiting=false
  until said=$("$@" 2>&1); do
    case $said in
      *'Could not get lock'* | *'locked by another process'*) ;;
      *) fail "$said" ;;
    esac
    $waiting || echo "Waiting for apt's lock" >&2
    waiting=true
    sleep 1
  done
  [ -z "$said" ] || printf '%s\n' "$said"
)

apt_get() {
  # Files here mean that dpkg was interrupted, after which apt refuses to work.
  [ -z "$(ls /var/lib/dpkg/updates)" ] || with_apt_lock dpkg --force-confdef --force-confold --configure --pending
  with_apt_lock apt-get --yes -qq -o Acquire::Retries=3 -o Dpkg::Use-Pty=0 \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
}

# is_available PACKAGE: true if it is installed, or apt could install it. It ends the script if apt fails.
is_available() {
  if is_installed "$1"; then
    return 0
  fi
  apt_get update || exit
  apt-cache policy -- "$1" | grep -q '^  Candidate: [0-9]'
}

# Runs a command during which Debian packages start no service. The policy heeds only this command's environment,
# so it does no harm if a power cut leaves it behind. An administrator's own policy is left in charge.
without_autostart() (
  policy=/usr/sbin/policy-rc.d
  if [ ! -e "$policy" ] || grep -q PROVISIONING_NO_AUTOSTART "$policy"; then
    trap 'rm -f "$policy"' EXIT
    # shellcheck disable=SC2016
    printf '#!/bin/sh\n[ -z "$PROVISIONING_NO_AUTOSTART" ] || exit 101\n' | put_file_unwatched - "$policy" 755
  fi
  export PROVISIONING_NO_AUTOSTART=1
  "$@"
)

# apt_ensure PACKAGE…: installs those that are missing, which start their services as usual. Never upgrades.
apt_ensure() (
  for package; do
    shift
    is_installed "$package" || set -- "$@" "$package"
  done
  [ $# -gt 0 ] || exit 0
  apt_get update
  apt_get install --no-install-recommends --no-remove -- "$@"
)

# apt_install PACKAGE…: the same, but nothing starts before you have configured it.
apt_install() (
  for package; do
    shift
    is_installed "$package" || set -- "$@" "$package"
  done
  [ $# -eq 0 ] || without_autostart apt_ensure "$@"
)

# apt_remove PACKAGE…: keeps their data and configuration.
apt_remove() (
  for package; do
    shift
    ! is_installed "$package" || set -- "$@" "$package"
  done
  [ $# -eq 0 ] || apt_get remove -- "$@"
)
