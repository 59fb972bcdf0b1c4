# For a server program that listens on what listen_address gave, and on loopback. Needs shared/debian.sh.

# Some programs only warn when they cannot bind one of their addresses.
require_address() {
  case $1 in 0.0.0.0 | :: | 127.*) return ;; esac
  [ -n "$(ip -oneline address show to "$1" 2>/dev/null)" ] ||
    fail "No interface of this server has the address $1. Set \"listen\" to one that it has, or to \"all\"."
}

# Prints the address and loopback, with no overlap.
local_and() {
  case $1 in
    0.0.0.0 | 127.0.0.1) echo "$1" ;;
    *) echo "$1 127.0.0.1" ;;
  esac
}

# The address that clients should be given.
client_address() {
  case $1 in
    0.0.0.0 | ::) echo "${PROVISIONING_PRIVATE_IP:-$PROVISIONING_PUBLIC_IP}" ;;
    *) echo "$1" ;;
  esac
}
