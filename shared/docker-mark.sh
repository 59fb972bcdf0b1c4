# What the taskservs docker and firewall share, in nft's language. docker marks the packets that come from a container
# or go to a published port, and firewall judges those. So each keeps to its own table, and either can come first.
# shellcheck disable=SC2034

SET_DOCKER_MARK='meta mark set meta mark | 0x1000'
HAS_DOCKER_MARK='meta mark & 0x1000 != 0'
