# All of shared/system in one file, made by "npm run generate". Add `include: [shared/debian.sh]` to package.yaml, then
#   . ./shared/debian.sh
# The helpers rely on `set -e`, so do not call one that changes something as the condition of an `if`.

# Errors, outputs, watching and addresses, on any Linux.

export LC_ALL=C.UTF-8
PATH=$PATH:/usr/sbin:/sbin

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# output KEY VALUE
output() {
  printf '%s=%s\n' "$1" "$2" >>"$PROVISIONING_OUTPUT"
}

# watch_path PATH…: `--verify` reports a change to their content, mode or owner. A folder counts with all that is in it.
watch_path() {
  printf '%s\n' "$@" >>"${PROVISIONING_WATCH:-/dev/null}"
}

# watch_unit UNIT: `--verify` reports it once it is stopped or disabled.
watch_unit() {
  printf 'unit %s\n' "$1" >>"${PROVISIONING_WATCH:-/dev/null}"
}

# watch_command LABEL COMMAND: `--verify` reports a change in what this line of shell prints. It runs in this script's
# folder and environment, must only read, and has 10 seconds.
watch_command() {
  printf 'command %s: cd ../%s && %s\n' "$1" "$PROVISIONING_SOURCE" "$2" >>"${PROVISIONING_WATCH:-/dev/null}"
}

# watch_certificate FILE: `status` tells when it ends. For one that is renewed in place, and so is not drift.
watch_certificate() {
  printf 'certificate %s\n' "$1" >>"${PROVISIONING_WATCH:-/dev/null}"
}

in_container() {
  [ -e /etc/provisioning-container ] || systemd-detect-virt --quiet --container
}

# listen_address [private | public | loopback | all | ADDRESS]
# A server with no private address gets loopback, so that nothing is exposed unasked.
listen_address() {
  case ${1:-private} in
    private) echo "${PROVISIONING_PRIVATE_IP:-127.0.0.1}" ;;
    public) echo "${PROVISIONING_PUBLIC_IP:?this server has no public address to listen on}" ;;
    loopback) echo 127.0.0.1 ;;
    all) echo 0.0.0.0 ;;
    *) printf '%s\n' "$1" ;;
  esac
}

# Writing files, on any Linux. Needs base.sh.

# put_file SOURCE TARGET [MODE [OWNER:GROUP]]: replaces TARGET in one step, if it differs, and watches it.
# SOURCE - is standard input.
put_file() {
  case $2 in /*) watch_path "$2" ;; esac
  put_file_unwatched "$@"
}

# As put_file, for a file that others change afterwards.
put_file_unwatched() (
  target=$2 mode=${3:-644} owner=${4:-root:root}
  # Programs that read a whole folder skip a name like this.
  draft=${target%/*}/.${target##*/}.new~
  # Most files are as they should be, which takes few processes to tell.
  if [ "$1" != - ] && [ -f "$1" ] && [ ! -e "$draft" ] && cmp -s -- "$1" "$target" &&
    [ "$(stat -c %a:%U:%G "$target")" = "$mode:$owner" ]; then
    exit 0
  fi
  (umask 022 && mkdir -p "${target%/*}/")
  rm -f "$draft"
  (umask 077 && cat -- "$1" >"$draft")
  chown "$owner" "$draft"
  chmod "$mode" "$draft"
  if cmp -s "$draft" "$target" && [ "$(stat -c %a:%u:%g "$draft")" = "$(stat -c %a:%u:%g "$target")" ]; then
    rm "$draft"
  else
    sync "$draft"
    mv -fT "$draft" "$target"
    echo "Wrote $target"
  fi
)

# Services under systemd. Needs base.sh and files.sh.

SERVICE_STAMPS=/var/lib/provisioning-services/v1

# Forgets which files a service last got, if one of them has changed since. The service may have loaded that edit, so
# putting the file back is not enough. This runs as an install begins, before it has overwritten the evidence.
forget_edited_files() (
  for stamp in "$SERVICE_STAMPS"/*/*; do
    if [ -w "$stamp" ] && ! grep '  /' "$stamp" | sha256sum --check --status 2>/dev/null; then
      rm -f "$stamp"
    fi
  done
)
[ "${PROVISIONING_WATCH:-/dev/null}" = /dev/null ] || forget_edited_files

# start_after_network UNIT: for a service that binds an address which may come late in the boot.
start_after_network() {
  printf '%s\n' '[Unit]' Wants=network-online.target After=network-online.target StartLimitIntervalSec=0 \
    '[Service]' Restart=on-failure RestartSec=2s |
    put_file - "/etc/systemd/system/${1%.service}.service.d/provisioning-network.conf"
}

# start_only_with UNIT FILE: call it before apt_install. Debian enables what it installs, so if the script gets no
# further, the next boot would start the service without your configuration.
start_only_with() {
  printf '%s\n' '[Unit]' "ConditionPathExists=$2" |
    put_file - "/etc/systemd/system/${1%.service}.service.d/provisioning-configured.conf"
}

# ensure_service UNIT restart|reload [FILE…]: enables and starts it, and restarts or reloads it if the files differ
# from those that it last got. That is noted only afterwards, so the next run makes up for an interrupted one.
# Call it once with each verb where some files need a restart and others only a reload. It watches the unit and the files.
ensure_service() (
  unit=${1%.service} verb=$2
  shift 2
  stamp=$SERVICE_STAMPS/$unit/$verb
  digest=$(sha256sum -- /dev/null "$@")
  watch_unit "$unit"
  for file; do
    case $file in /*) watch_path "$file" ;; esac
  done
  systemctl is-enabled --quiet "$unit" || systemctl enable --quiet --no-reload "$unit"
  systemctl daemon-reload
  if ! systemctl is-active --quiet "$unit"; then
    systemctl reset-failed "$unit" 2>/dev/null || true
    verb=restart
  elif [ "$digest" = "$(cat "$stamp" 2>/dev/null)" ]; then
    exit 0
  fi
  rm -f "$stamp"
  echo "Running systemctl $verb $unit"
  if ! systemctl "$verb" "$unit"; then
    journalctl --unit "$unit" --lines 20 --no-pager --output cat >&2 || true
    fail "$unit failed to $verb"
  fi
  printf '%s\n' "$digest" | put_file_unwatched - "$stamp" 600 >/dev/null
)

# keep_running UNIT: enables, starts and watches it, and never restarts it. It is quick where there is nothing to do.
keep_running() {
  watch_unit "${1%.service}"
  if [ "$(systemctl show --property ActiveState,UnitFileState,NeedDaemonReload --value "$1" | sort | xargs)" = 'active enabled no' ]; then
    return 0
  fi
  systemctl enable --quiet --no-reload "$1"
  systemctl daemon-reload
  systemctl reset-failed "$1" 2>/dev/null || true
  if ! systemctl start "$1"; then
    journalctl --unit "$1" --lines 20 --no-pager --output cat >&2 || true
    fail "$1 failed to start"
  fi
}

# remove_service UNIT: stops and disables it, and removes what the helpers above wrote.
remove_service() (
  unit=${1%.service}
  if [ "$(systemctl show --property LoadState --value "$unit")" != not-found ]; then
    systemctl disable --quiet --now "$unit"
  fi
  rm -rf "${SERVICE_STAMPS:?}/$unit" "/etc/systemd/system/$unit.service.d"/provisioning-*.conf
  rmdir "/etc/systemd/system/$unit.service.d" 2>/dev/null || true
  systemctl daemon-reload
)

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
