# The low number lets an administrator's own file in this folder win.
OVERCOMMIT_FILE=/etc/sysctl.d/10-provisioning-redis.conf

# Sets vm.overcommit_memory, now and at each boot. Redis forks to save, which the kernel may otherwise refuse.
allow_overcommit() {
  # A container shares the setting with its host, so it leaves it alone even where it could write it.
  if in_container; then
    if ! grep -qsx 1 /proc/sys/vm/overcommit_memory; then
      echo "$PROVISIONING_HOSTNAME is a container. Redis advises vm.overcommit_memory = 1, which only its host can set." >&2
    fi
    return 0
  fi
  echo 'vm.overcommit_memory = 1' | put_file - "$OVERCOMMIT_FILE"
  /lib/systemd/systemd-sysctl --prefix /vm/overcommit_memory
  watch_command vm.overcommit_memory 'cat /proc/sys/vm/overcommit_memory'
}
