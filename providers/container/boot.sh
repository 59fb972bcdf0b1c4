#!/bin/sh
# The first process of a container server, at every boot. It prepares the container, then becomes systemd.
# Arguments: the engine, `plain` or `nested`, the login, and its authorized keys.
set -eu
engine=$1 kind=$2 login=$3 keys=$4

# Any other status would have the engine restart a broken server without end.
trap 'echo "provisioning: this server could not boot" >&2; exit 0' EXIT

add_login() {
  if [ "$login" != root ]; then
    # sshd may refuse a locked account, which is what useradd makes by default.
    id "$login" >/dev/null 2>&1 || useradd --create-home --shell "$(command -v bash || echo /bin/sh)" --password '*' "$login"
    mkdir -p /etc/sudoers.d
    printf '"%s" ALL=(ALL) NOPASSWD:ALL\n' "$login" >/etc/sudoers.d/90-provisioning-login
    chmod 440 /etc/sudoers.d/90-provisioning-login
  fi
  home=$(getent passwd "$login" | cut -d: -f6)
  mkdir -p "$home/.ssh"
  printf '%s\n' "$keys" >"$home/.ssh/authorized_keys"
  chmod -R go= "$home/.ssh"
  chown -R "$login:" "$home/.ssh"
}

drop_in() {
  file=/etc/systemd/$1.d/container.conf
  shift
  mkdir -p "${file%/*}"
  printf '%s\n' "$@" >"$file"
}

configure_systemd() {
  # A user manager hangs the shutdown; the others would run apt unasked, or want hardware.
  for unit in user@.service apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer \
    e2scrub_reap.service systemd-pstore.service console-getty.service getty@.service systemd-sysctl.service \
    systemd-modules-load.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount sys-kernel-config.mount \
    sys-kernel-debug.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount dev-hugepages.mount; do
    [ "$kind/$unit" = nested/systemd-sysctl.service ] || ln -sf /dev/null "/etc/systemd/system/$unit"
  done
  # The engine restarts a container that fails, so a reboot comes back and a power-off does not.
  drop_in system/systemd-reboot.service '[Unit]' SuccessAction=exit-force SuccessActionExitStatus=133
  # Until then, only root may log in.
  drop_in system/ssh.service '[Unit]' After=systemd-user-sessions.service
  if [ "$kind" = plain ]; then
    # systemd skips most sandboxing where it may not mount, but fails a service that has these, such as HAProxy.
    drop_in system/service '[Service]' BindPaths= BindReadOnlyPaths= TemporaryFileSystem=
  else
    # Nested containers ignore the shutdown, which would wait 90 seconds for them.
    drop_in system.conf '[Manager]' DefaultTimeoutStopSec=3s
  fi
}

first_boot() {
  name=$(uname -n)
  printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.1.1 %s\n' "$name" >/etc/hosts
  printf '%s\n' "$name" >/etc/hostname
  rm -f /etc/ssh/ssh_host_*
  ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
  add_login
  configure_systemd
  printf 'version=1\nengine=%s\nkind=%s\n' "$engine" "$kind" >/etc/provisioning-container
}

# The container has a cgroup namespace of its own, so these mounts reach only its part of each hierarchy.
open_cgroups() {
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mount -o remount,bind,rw /sys/fs/cgroup
    return
  fi
  awk '$3 == "cgroup" { print $2 }' /proc/mounts | while read -r hierarchy; do
    mount -o remount,bind,rw "$hierarchy"
  done
  mount -o remount,rw /sys/fs/cgroup
  mkdir -p /sys/fs/cgroup/unified
  # If it could write here, systemd would create the hierarchies that the machine lacks, for the whole kernel.
  mount -o remount,ro /sys/fs/cgroup
}

stand_in_for_sysctl() {
  printf '%s\n' "$2" >"/run/sysctl/${1##*/}"
  mount --bind "/run/sysctl/${1##*/}" "/proc/sys/$1"
}

prepare_for_nesting() {
  # Only the network's settings are the container's own. kubelet insists on some others, and gets plain files.
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,rw /proc/sys/net
  mkdir -p /run/sysctl
  stand_in_for_sysctl vm/overcommit_memory 1
  stand_in_for_sysctl kernel/panic 10
  stand_in_for_sysctl kernel/panic_on_oops 1
  stand_in_for_sysctl kernel/random/boot_id "$(cat /proc/sys/kernel/random/uuid)"
  ln -sf /dev/console /dev/kmsg
  mount --make-rshared /
}

if [ "$engine" = docker ] || [ "$kind" = nested ]; then
  # The engine's own copies can be neither replaced nor kept over a reboot.
  umount /etc/hosts /etc/hostname 2>/dev/null || true
  open_cgroups
fi
[ -e /etc/provisioning-container ] || first_boot
[ "$kind" = plain ] || prepare_for_nesting

export container="$engine"
# Docker had to grant this for the mounts above. A plain server does not keep it.
[ "$engine/$kind" != docker/plain ] || exec setpriv --bounding-set -sys_admin --inh-caps -sys_admin /sbin/init
exec /sbin/init
