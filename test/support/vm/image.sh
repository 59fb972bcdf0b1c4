#!/bin/sh
# Makes image.raw in the current folder: a Debian 13 disk with GRUB, a kernel and cloud-init, as a cloud would offer.
# Its packages come from this machine's apt sources.
#   image.sh URL PACKAGE…   URL is the image's only apt source. The packages are installed, and left switched off.
set -eu
url=$1
shift

system=linux-image-cloud-amd64,grub-pc-bin,grub2-common,cloud-init,cloud-guest-utils,netplan.io,systemd,systemd-sysv
system=$system,udev,dbus,libpam-systemd,openssh-server,sudo,iproute2,procps,curl,ca-certificates,e2fsprogs,fdisk,kmod,zstd
# These spare an emulated processor: no address randomisation, and no timer test that a starved guest would fail.
kernel_flags='console=ttyS0 quiet mitigations=off norandmaps no_timer_check systemd.default_device_timeout_sec=600'

sed "s/$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)/trixie/g" /etc/apt/sources.list.d/debian.sources >trixie.sources
# shellcheck disable=SC2016
BAKED=$* unshare --mount mmdebstrap --quiet --mode=root --variant=apt --include="$system" --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/man/*/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook='find "$1/etc/systemd/system" -type l | sort >enabled' \
  --customize-hook='chroot "$1" apt-get -qq --no-install-recommends install $BAKED >/dev/null' \
  --customize-hook='chroot "$1" sh -c "! command -v pg_dropcluster || pg_dropcluster \$(ls /etc/postgresql) main"' \
  --customize-hook='find "$1/etc/systemd/system" -type l | sort | comm -13 enabled - | grep "\.wants/" | xargs -r rm' \
  trixie root trixie.sources

rm -f enabled trixie.sources root/etc/ssh/ssh_host_* root/etc/apt/sources.list.d/* root/etc/dpkg/dpkg.cfg.d/99mmdebstrap
: >root/etc/machine-id
: >root/etc/resolv.conf
echo localhost >root/etc/hostname
echo "deb [trusted=yes] $url ./" >root/etc/apt/sources.list
echo 'LABEL=root / ext4 defaults 0 1' >root/etc/fstab
# With NoCloud as its only source, cloud-init never asks a metadata address.
cat >root/etc/cloud/cloud.cfg.d/90-test.cfg <<END
datasource_list: [NoCloud]
apt: { preserve_sources_list: true }
locale: false
no_ssh_fingerprints: true
grub_dpkg: { enabled: false }
END
ln -s /usr/lib/systemd/system/systemd-networkd.service root/etc/systemd/system/multi-user.target.wants/
for unit in apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service \
  dpkg-db-backup.timer apparmor.service grub-common.service getty@tty1.service serial-getty@ttyS0.service \
  ldconfig.service systemd-hwdb-update.service systemd-journal-catalog-update.service; do
  ln -sf /dev/null "root/etc/systemd/system/$unit"
done

mkdir -p root/boot/grub
printf 'GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="%s"\n' "$kernel_flags" >root/etc/default/grub
printf 'linux /vmlinuz root=LABEL=root ro %s\ninitrd /initrd.img\nboot\n' "$kernel_flags" >root/boot/grub/grub.cfg
cp -r root/usr/lib/grub/i386-pc root/boot/grub/
chroot root grub-mkimage -O i386-pc -p '(hd0,msdos1)/boot/grub' biosdisk part_msdos ext2 >core.img

truncate -s 2049M image.raw
echo 'start=2048, type=83, bootable' | sfdisk -q image.raw
mke2fs -q -t ext4 -L root -E offset=1048576 -d root image.raw 2048M
dd status=none conv=notrunc if=root/usr/lib/grub/i386-pc/boot.img of=image.raw bs=440 count=1
dd status=none conv=notrunc if=core.img of=image.raw bs=512 seek=1
rm -rf --one-file-system root core.img
