# Filters what Docker forwards to its containers, which passes no input chain.

# A packet with this mark goes to a port that is published on all addresses.
WILDCARD_MARK=0x800

# Prints the interfaces that lead to other machines. One of them may be a bridge too.
uplinks() {
  {
    interface_of "$PROVISIONING_PRIVATE_IP"
    interface_of "$PROVISIONING_PUBLIC_IP"
    ip route show default | sed -n 's/.* dev \([^ ]*\).*/\1/p'
  } | sort -u
}

# Prints every other bridge. A network of Docker can give its bridge any name.
container_bridges() {
  ip -brief link show type bridge | awk '{ print $1 }' | grep -vxF "$(uplinks)" || true
}

port_chains() (
  outside=$({ echo lo && uplinks; } | sed 's/.*/"&"/' | sort -u | paste -sd,)
  from_container="iifname != { $outside } meta iifkind \"bridge\""
  private=$(printf '%s\n' "$PROVISIONING_PRIVATE_IP" | resolve_addresses)
  family=$(nft_family "$private")
  if [ -n "$private" ]; then
    # Behind address translation, public and private ports are reached at the same address. Only the socket with which
    # Docker holds a port tells them apart, and it can be found only before Docker rewrites the packet.
    cat <<END
  chain prerouting {
    type filter hook prerouting priority dstnat - 10;
    ct state new $family daddr $private socket wildcard 1 meta mark set meta mark | $WILDCARD_MARK
  }
END
  fi
  cat <<END
  chain input {
    type filter hook input priority filter - 2;
    ct state new $from_container $SET_DOCKER_MARK
  }
  chain forward {
    type filter hook forward priority filter - 2;
    ct state established,related accept
    $from_container accept
    oifname != { $outside } meta oifkind "bridge" goto to_container
  }
  chain to_container {
    ct status dnat goto published
    drop
  }
  chain published {
    ct original ip daddr 127.0.0.0/8 drop
    $SET_DOCKER_MARK
END
  if [ -n "$private" ]; then
    echo "    ct original $family daddr $private meta mark & $WILDCARD_MARK == 0 goto trusted_or_inside"
  fi
  echo '  }'
)

filter_published_ports() {
  port_chains >port-chains.nft
  load_private_rules port-chains.nft "$VAR_TRUSTED"
  put_file files/keep-rules.sh "$STATE/keep-rules.sh"
  put_file files/docker-rules.conf /etc/systemd/system/docker.service.d/provisioning-rules.conf
  put_file files/nftables-rules.conf "$NFTABLES_DROP_IN"
  watch_command "Docker's own rules" '/usr/sbin/iptables --wait --table nat --list-rules PREROUTING | grep -c DOCKER'
}

has_own_rules() {
  iptables --wait --table nat --list-rules PREROUTING | grep -q DOCKER
}
