# Keeps private ports private, and makes public ones work, also where the provider translates a server's public
# address onto its private one, as AWS does. Needs shared/debian.sh.

PRIVATE_RULES=/etc/provisioning-private/$PROVISIONING_NAME.nft
PRIVATE_SOCKETS=/etc/provisioning-private/$PROVISIONING_NAME.sockets
PRIVATE_UNIT=provisioning-private-$PROVISIONING_NAME
PRIVATE_DROP_IN=/etc/systemd/system/nftables.service.d/$PRIVATE_UNIT.conf
PRIVATE_TABLE="inet provisioning-private-$PROVISIONING_NAME"

# resolve_address ADDRESS: prints the IP address of a DNS name, and anything else unchanged.
resolve_address() (
  resolved=$(getent ahosts "$1" | awk 'NR == 1 { print $1 }')
  printf '%s\n' "${resolved:-$1}"
)

# Prints the IP addresses of the addresses and DNS names on standard input, and leaves out names that do not resolve.
resolve_addresses() {
  tr ' ' '\n' | sed '/^$/d' | while read -r address; do
    resolve_address "$address"
  done | sed -En '/^[0-9.]+$|:/p'
}

# socket_of ADDRESS PORT: prints IP:PORT, with brackets around an IPv6 address.
socket_of() (
  ip=$(resolve_address "$1")
  case $ip in
    *:*) echo "[$ip]:$2" ;;
    *) echo "$ip:$2" ;;
  esac
)

# interface_of ADDRESS: prints the interface that has the address, or nothing. An address with the label NAME:nat does
# not count: the kubernetes package adds it for its own use, and no packet from the network is addressed to it.
interface_of() {
  if [ -n "$1" ]; then
    ip -oneline address show to "$(resolve_address "$1")" 2>/dev/null | awk '!/:nat/ { print $2; exit }'
  fi
}

# bind_address ADDRESS: prints the address that a program must bind to be reached at ADDRESS. The two differ for a
# public address that is on no interface. The provider translates that one onto the address of the default route.
bind_address() (
  translated=''
  if [ "$1" = "$PROVISIONING_PUBLIC_IP" ] && has_translated_public_address; then
    translated=$(default_route_address)
  fi
  printf '%s\n' "${translated:-$1}"
)

has_translated_public_address() {
  case $(resolve_address "$PROVISIONING_PUBLIC_IP") in
    # Providers translate only IPv4 addresses.
    '' | 127.* | *[!0-9.]*) return 1 ;;
  esac
  # With ip_nonlocal_bind, a missing address is a floating one that another server holds just now.
  if grep -qsx 1 /proc/sys/net/ipv4/ip_nonlocal_bind; then
    return 1
  fi
  [ -z "$(interface_of "$PROVISIONING_PUBLIC_IP")" ]
}

# Prints this server's own address on the way to its default gateway, or nothing.
default_route_address() (
  gateway=$(ip -4 route show default | sed -n 's/.* via \([0-9.]*\) .*/\1/p' | head -n 1)
  if [ -n "$gateway" ]; then
    ip -4 route get "$gateway" | sed -n 's/.* src \([0-9.]*\).*/\1/p'
  fi
)

# private_socket LISTEN PORT: prints the socket for keep_private if LISTEN is `private` or this server's private
# address, and otherwise nothing.
private_socket() {
  if [ -z "$PROVISIONING_PRIVATE_IP" ]; then
    return 0
  fi
  if [ "$1" = private ]; then
    socket_of "$PROVISIONING_PRIVATE_IP" "$2"
  elif [ "$1" = "$PROVISIONING_PRIVATE_IP" ] && [ "$1" != "$PROVISIONING_PUBLIC_IP" ]; then
    socket_of "$1" "$2"
  fi
}

# keep_private SOCKETS [TRUSTED]: drops what comes to these sockets from outside the private network, now and after
# each boot. Call it before the service starts.
#   SOCKETS  IP:PORT for TCP, or IP:PORT/udp, separated by spaces or lines. PORT may be a range. There may be none.
#   TRUSTED  More addresses and ranges that count as inside, separated by spaces or lines, or as a JSON list.
# The sockets of the last install stay closed until reopen_old_ports, because the service may still listen on them.
keep_private() {
  printf '%s\n' "$1" | tr ' ' '\n' | sed '/^$/d' | sort -u >private-sockets.wanted
  printf '%s\n' "${2:-}" >private-sockets.trusted
  refuse_ssh_ports private-sockets.wanted
  if [ -e "$PRIVATE_SOCKETS" ]; then
    sort -u private-sockets.wanted "$PRIVATE_SOCKETS" >private-sockets.all
  else
    cp private-sockets.wanted private-sockets.all
  fi
  close_sockets private-sockets.all
}

# refuse_ssh_ports FILE: fails if a socket in FILE has a port of sshd. Closing that would lock the operator out.
refuse_ssh_ports() (
  ssh_ports=$(sshd -T 2>/dev/null | awk '$1 == "port" || $1 == "listenaddress" { sub(/.*:/, "", $2); print $2 }')
  # Prints the first and the last port of each TCP socket.
  sed -En 's/.*:([0-9]+)$/\1 \1/p; s/.*:([0-9]+)-([0-9]+)$/\1 \2/p' "$1" | while read -r first last; do
    for port in $ssh_ports; do
      if [ "$port" -ge "$first" ] && [ "$port" -le "$last" ]; then
        fail "Port $port is taken by SSH, so $PROVISIONING_NAME does not close it to the outside"
      fi
    done
  done
)

# reopen_old_ports: opens the sockets that keep_private was not given this time. Call it once the service has its new
# configuration.
reopen_old_ports() {
  if ! cmp -s private-sockets.all private-sockets.wanted; then
    close_sockets private-sockets.wanted
  fi
}

# remove_private_rules: for uninstall.sh, after the service has stopped.
remove_private_rules() {
  if [ ! -e "$PRIVATE_RULES" ]; then
    return 0
  fi
  remove_service "$PRIVATE_UNIT"
  rm -f "/etc/systemd/system/$PRIVATE_UNIT.service" "$PRIVATE_DROP_IN" "$PRIVATE_SOCKETS" "$PRIVATE_RULES"
  rmdir --ignore-fail-on-non-empty "${PRIVATE_RULES%/*}"
  systemctl daemon-reload
}

# close_sockets FILE: replaces this package's rules with those for the sockets in FILE.
close_sockets() {
  if [ ! -s "$1" ]; then
    remove_private_rules
    return
  fi
  {
    echo '  chain input {'
    echo '    type filter hook input priority filter - 1;'
    while read -r private_line; do
      socket_rule "$private_line"
    done <"$1"
    echo '  }'
  } >private-chains.nft
  load_private_rules private-chains.nft "$(cat private-sockets.trusted)"
  if [ -e "$PRIVATE_RULES" ]; then
    put_file "$1" "$PRIVATE_SOCKETS" >/dev/null
  fi
}

# socket_rule SOCKET: prints the nftables rule that checks who is sending to it.
socket_rule() (
  if ! printf '%s\n' "$1" | grep -Eqx '([0-9.]+|\[[0-9A-Fa-f:.]+\]):[0-9]+(-[0-9]+)?(/udp)?'; then
    fail "\"$1\" cannot be kept private: it is not IP:PORT or IP:PORT/udp"
  fi
  socket=${1%/udp}
  protocol=tcp
  if [ "$socket" != "$1" ]; then
    protocol=udp
  fi
  address=$(echo "${socket%:*}" | tr -d '[]')
  case $address in
    0.0.0.0) destination='meta nfproto ipv4' ;;
    ::) destination='' ;;
    *) destination="$(nft_family "$address") daddr $address" ;;
  esac
  echo "    $destination $protocol dport ${socket##*:} jump trusted_or_inside"
)

# nft_family ADDRESS: prints the word with which nftables names its kind of address.
nft_family() {
  case $1 in
    *:*) echo ip6 ;;
    *) echo ip ;;
  esac
}

# accept_rules RANGES: prints a rule that accepts each address or range. RANGES is like keep_private's TRUSTED.
accept_rules() {
  printf '%s\n' "$1" | tr -d '[]"' | tr ', ' '[\n*]' | sed '/^$/d' | sort -u | while read -r range; do
    if ! printf '%s\n' "$range" | grep -Eqx '([0-9.]+|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/[0-9]+)?'; then
      fail "\"$range\" cannot be trusted: it is not an IP address or a range"
    fi
    echo "    $(nft_family "$range") saddr $range accept"
  done
}

# Prints the rules that accept a packet from inside the private network, and drop every other.
inside_rules() (
  private_interface=$(interface_of "$PROVISIONING_PRIVATE_IP")
  public_interface=$(interface_of "$PROVISIONING_PUBLIC_IP")
  echo '    iif lo accept'
  # These came through a VPN that ends on this server.
  echo '    meta iifkind { "wireguard", "tun" } accept'
  echo '    meta ipsec exists accept'
  if [ -n "$public_interface" ] && [ "$public_interface" != "$private_interface" ]; then
    # The sender's address proves nothing here, because a neighbour on the public side can use any.
    echo "    iifname \"$public_interface\" drop"
    # An interface that does not lead to the internet is private, whatever ranges its network uses.
    if [ -n "$private_interface" ] && [ -z "$(ip route show default dev "$private_interface")" ]; then
      echo "    iifname \"$private_interface\" accept"
    fi
  fi
  # The internet routes none of these ranges.
  echo '    ip saddr { 10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16 } accept'
  echo '    ip6 saddr { fc00::/7, fe80::/10 } accept'
  if [ -n "$private_interface" ]; then
    subnet=$(ip -oneline address show to "$(resolve_address "$PROVISIONING_PRIVATE_IP")" | awk '{ print $4; exit }')
    accept_rules "$subnet"
  fi
  echo '    drop'
)

# True if this server may change its packet filter. A container needs the capability NET_ADMIN, which is bit 12.
can_filter_packets() (
  capabilities=$(awk '$1 == "CapBnd:" { print $2 }' /proc/self/status)
  [ $((0x$capabilities >> 12 & 1)) = 1 ]
)

# load_private_rules CHAINS_FILE TRUSTED: for a package that writes its own nftables chains. Their rules can end in
# `jump inside`, or in `jump trusted_or_inside`, which also accepts TRUSTED.
# Each package has a table of its own. A packet must pass every table, so this one and a firewall's both count.
load_private_rules() {
  if ! can_filter_packets; then
    echo "$PROVISIONING_HOSTNAME is a container that may not filter packets. Only its host keeps its ports private." >&2
    return 0
  fi
  apt_install iproute2 nftables
  {
    # Making the table before deleting it lets this file work whether or not the table exists.
    echo "table $PRIVATE_TABLE"
    echo "delete table $PRIVATE_TABLE"
    echo "table $PRIVATE_TABLE {"
    echo '  chain inside {'
    inside_rules
    echo '  }'
    echo '  chain trusted_or_inside {'
    accept_rules "$2"
    echo '    goto inside'
    echo '  }'
    cat "$1"
    echo '}'
  } >private-rules.nft
  nft --check --file private-rules.nft || fail "nftables refuses the rules for the private ports of $PROVISIONING_NAME"

  put_file private-rules.nft "$PRIVATE_RULES"
  private_rules_unit | put_file - "/etc/systemd/system/$PRIVATE_UNIT.service"
  nftables_drop_in | put_file - "$PRIVATE_DROP_IN"
  ensure_service "$PRIVATE_UNIT" reload "$PRIVATE_RULES"
  # Loads the rules every time, because the table may have been changed or removed since the unit loaded it.
  nft --file "$PRIVATE_RULES"
  watch_command 'the live rules of its private ports' "/usr/sbin/nft --stateless --numeric-protocol list table $PRIVATE_TABLE"
}

private_rules_unit() {
  cat <<END
[Unit]
Description=Keeps the private ports of $PROVISIONING_NAME closed to the outside
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target
After=local-fs.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/nft -f $PRIVATE_RULES
ExecReload=/usr/sbin/nft -f $PRIVATE_RULES
ExecStop=/usr/sbin/nft "table $PRIVATE_TABLE; delete table $PRIVATE_TABLE"

[Install]
WantedBy=sysinit.target
END
}

# Debian's nftables.service removes every table when it starts, reloads or stops. This makes it put ours back.
nftables_drop_in() {
  cat <<END
[Service]
ExecStartPost=-/usr/sbin/nft -f $PRIVATE_RULES
ExecReload=-/usr/sbin/nft -f $PRIVATE_RULES
ExecStopPost=-/usr/sbin/nft -f $PRIVATE_RULES
END
}
