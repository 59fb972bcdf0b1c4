# `look` names the packages that have an update, and `upgrade` installs those. It runs after the helpers of shared/system.

# Prints apt preferences that keep PostgreSQL at its major version, and Kubernetes at its minor one.
# postgresql-17 and its like stay anyway. These others follow the newest major version, and would install it.
version_pins() {
  cat /etc/apt/preferences 2>/dev/null || true
  dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Version}\n' | awk '
    function pin(versions) { printf "\nPackage: %s\nPin: version %s*\nPin-Priority: 990\n", $2, versions }
    $1 != "installed" { next }
    $2 ~ /^postgresql(-all|-client|-contrib|-doc|-server-dev-all)?$/ && match($3, /^[0-9]+\+/) { pin(substr($3, 1, RLENGTH)) }
    $2 ~ /^(kubeadm|kubectl|kubelet|kubernetes-client)$/ && match($3, /^([0-9]+:)?[0-9]+\.[0-9]+\./) { pin(substr($3, 1, RLENGTH)) }'
}

# Installs new packages where an update needs them, as a kernel's does, and removes none.
UPGRADE='upgrade --with-new-pkgs'

# Works on a copy of apt's lists, so that a plan changes nothing.
look() {
  version_pins >pins
  mkdir -p lists/partial
  find /var/lib/apt/lists -maxdepth 1 -type f ! -name lock -exec cp -p -t lists {} +
  set -- -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Etc::Preferences=$PWD/pins" -o APT::Sandbox::User=root \
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o Acquire::Retries=3
  apt-get "$@" --error-on=any update
  # Packages that an interrupted run has left half installed are due too.
  dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | awk '$1 ~ /^(half|unpacked|triggers)/ { print "Inst", $2 }' >due
  # shellcheck disable=SC2086
  [ -s due ] || apt-get "$@" --simulate $UPGRADE >due
  output packages "$(awk '$1 == "Inst" { printf "%s ", $2 }' due)"
}

upgrade() {
  version_pins >pins
  apt_get --error-on=any update
  # shellcheck disable=SC2086
  apt_get -o "Dir::Etc::Preferences=$PWD/pins" --fix-broken --no-remove $UPGRADE
}
