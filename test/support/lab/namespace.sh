#!/bin/sh
# Holds a lab's network and mount namespaces until its standard input closes, then removes all that the lab made.
# So a test run that is killed cleans up too. Arguments: the lab's folder, its cgroup and its address.
set -eu
folder=$1 cgroup=$2 address=$3

network=$(readlink /proc/$$/ns/net)
for kind in net mnt; do
  if [ "$(readlink /proc/$$/ns/$kind)" = "$(readlink /proc/$PPID/ns/$kind)" ]; then
    echo 'Run this under unshare --net --mount' >&2
    exit 1
  fi
done

cgroups() {
  find /sys/fs/cgroup/"$cgroup" /sys/fs/cgroup/*/"$cgroup" -depth -type d 2>/dev/null
}

# Engines and mirrors are in the lab's network; servers are in its cgroup. Engines come first, so nothing restarts.
processes() {
  find /proc/[0-9]*/ns/net -lname "net:?$(echo "$network" | tr -dc 0-9)?" 2>/dev/null | cut -d/ -f3
  cgroups | while read -r group; do cat "$group/cgroup.procs" 2>/dev/null; done
}

remove_lab() {
  set +e
  for _ in $(seq 300); do
    # The search finds its own processes too, which are gone by the time they are signalled.
    killed=
    for pid in $(processes); do
      [ "$pid" != $$ ] && kill -KILL "$pid" 2>/dev/null && killed=yes
    done
    cgroups | xargs -r rmdir 2>/dev/null
    [ -z "$killed$(cgroups)" ] && break
    sleep 0.1
  done
  awk -v folder="$folder/" 'index($2, folder) == 1 { print $2 }' /proc/mounts | sort -r | xargs -r -n1 umount --lazy
  rm -rf --one-file-system "$folder" && [ -z "$(cgroups)" ]
  exit
}
trap remove_lab EXIT
trap exit HUP INT TERM PIPE

# Engines keep sockets, locks and settings at fixed paths.
mount -t tmpfs -o mode=755 lab /run
mount -t tmpfs lab /dev/shm
mkdir /run/lock
mount --bind "$folder/etc" /etc/containers
[ ! -d /etc/docker ] || mount -t tmpfs lab /etc/docker

ip link set lo up
ip address add "$address/32" dev lo
# What cannot be reached should fail at once, each time.
echo 0 >/proc/sys/net/ipv4/icmp_ratemask
# A switch between real servers neither filters nor translates.
[ ! -d /proc/sys/net/bridge ] || echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables

echo ready
read -r _ || true
