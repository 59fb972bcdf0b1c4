#!/bin/sh
# Makes the lab's Debian from this machine's own apt sources, in the current folder. SUITE is a name such as trixie.
#   debian.sh SUITE root URL                     root.tar, with URL as its only apt source, and its dpkg `status`
#   debian.sh SUITE repository STATUS PACKAGE…   an apt repository with all that these packages need on top of STATUS
set -eu

suite=$1
shift

# Copies this machine's sources, with the suite in place of its own.
own=/etc/apt/sources.list.d/debian.sources
[ -e "$own" ] || own=/etc/apt/sources.list
sources=$PWD/${own##*/}
sed "s/$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)/$suite/g" "$own" >"$sources"
trap 'rm "$sources"' EXIT

root() {
  # shellcheck disable=SC2016
  URL=$1 unshare --mount mmdebstrap --quiet --mode=root --variant=apt --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/man/*/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='cp "$1/var/lib/dpkg/status" status' \
    --customize-hook='rm -f "$1"/etc/apt/sources.list.d/*; : >"$1/etc/resolv.conf"' \
    --customize-hook='echo "deb [trusted=yes] $URL ./" >"$1/etc/apt/sources.list"' \
    "$suite" root.tar "$sources"
}

repository() {
  status=$1
  shift
  mkdir -p partial apt/lists/partial apt/sources
  cp "$sources" apt/sources/
  cat >apt/config <<END
Dir::Etc::sourcelist "/dev/null";
Dir::Etc::sourceparts "$PWD/apt/sources";
Dir::State::lists "$PWD/apt/lists";
Dir::State::status "$status";
Dir::Cache "$PWD/apt";
Dir::Cache::archives "$PWD";
APT::Sandbox::User "root";
Debug::NoLocking "true";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
  apt-get -qq -c apt/config --error-on=any update
  apt-get -qq -c apt/config --download-only --no-install-recommends install "$@"
  rm -rf apt partial lock
  # apt escapes the colon of an epoch in a file's name, and web servers disagree on what that means.
  for file in *%3a*.deb; do
    [ ! -e "$file" ] || mv "$file" "$(echo "$file" | sed 's/%3a/-/')"
  done
  # Packs the large packages again with zstd. Servers install them many times, and xz takes seconds to unpack each.
  find . -name '*.deb' -size +3M | while read -r file; do
    dpkg-deb --raw-extract "$file" unpacked
    dpkg-deb --build -Zzstd -z1 unpacked "$file" >/dev/null
    rm -r unpacked
  done
  apt-ftparchive packages . >Packages
  release=$(apt-ftparchive release .)
  printf '%s\n' "$release" >Release
}

case $1 in
  root) root "$2" ;;
  repository) shift && repository "$@" ;;
esac
