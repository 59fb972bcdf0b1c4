#!/bin/sh
set -eu
. ./shared/system/all.sh
. ./shared/login.sh
. ./shared/docker-mark.sh

RULES=/etc/provisioning-firewall.nft
DROP_IN=/etc/systemd/system/nftables.service.d/provisioning-firewall.conf

# Prints the SSH ports, separated by commas: that of this connection, and those that sshd is configured for.
ssh_ports() {
  {
    login_port
    sshd -T 2>/dev/null | awk '$1 == "port" || $1 == "listenaddress" { sub(/.*:/, "", $2); print $2 }'
    if systemctl is-active --quiet ssh.socket; then
      systemctl show --property Listen --value ssh.socket | sed -En 's/^(.*:)?([0-9]+) \(Stream\)$/\2/p'
    fi
  } | sort -un | paste -sd,
}

# ruleset SSH_PORTS: prints the file `rules` in nft's language. That replaces one table in one transaction, and so leaves
# the tables of Docker and Kubernetes alone.
ruleset() {
  cat <<END
table inet provisioning
delete table inet provisioning
table inet provisioning {
  chain input {
    type filter hook input priority filter; policy drop;
    ct state established,related accept
    iif lo accept
    icmp type echo-request accept
    icmpv6 type { echo-request, mld-listener-query, nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert } accept
    meta nfproto ipv4 udp sport 67 udp dport 68 accept
    ip6 saddr fe80::/10 udp dport 546 accept
END
  if grep -qx containers rules; then
    echo "    meta iifkind \"bridge\" $HAS_DOCKER_MARK accept"
  fi
  accept_rules input "$1"
  # Docker forwards its published ports, so they never pass the chain above. Only the docker taskserv sets the mark.
  cat <<END
  }
  chain forward {
    type filter hook forward priority filter - 1; policy accept;
    ct state new ct status dnat meta oifkind "bridge" $HAS_DOCKER_MARK goto published
  }
  chain published {
END
  accept_rules published
  printf '    drop\n  }\n}\n'
}

# accept_rules input SSH_PORTS, or accept_rules published: prints the rules of that chain.
accept_rules() {
  awk -v chain="$1" -v ports="${2:-}" '
    function accept(range, what) {
      if (range == "anywhere") source = ""
      else if (range ~ /:/) source = "ip6 saddr " range " "
      else source = "ip saddr " range " "
      print "    " source what "accept"
    }
    function to(protocol, port) {
      if (port == "") return "meta l4proto " protocol " "
      if (chain == "input") return protocol " dport " port " "
      # By now the packet has the port of the container, so this asks which one the client connected to.
      return "meta l4proto " protocol " ct original proto-dst " port " "
    }
    $1 == "ssh" && chain == "input" { accept($2, "tcp dport { " ports " } "); limited = 1 }
    $1 == "server" && $2 ~ /^[0-9.]+$|^[0-9A-Fa-f]*:[0-9A-Fa-f:.]+$/ { accept($2, "") }
    $1 == "allow" && $3 == "" { accept($2, "") }
    $1 == "allow" && $3 == "icmp" { accept($2, "meta l4proto { icmp, icmpv6 } ") }
    $1 == "allow" && $3 ~ /tcp|udp/ { accept($2, to($3, $4)) }
    END { if (chain == "input" && !limited) accept("anywhere", "tcp dport { " ports " } ") }' rules
}

# in_range ADDRESS RANGE: true if the range holds the address. It asks nft, with a set in a temporary table. That table
# has no chain, so it filters nothing.
in_range() (
  case $1 in
    *:*) family=ipv6_addr ;;
    *) family=ipv4_addr ;;
  esac
  table='inet provisioning_check'
  trap 'nft "table $table; delete table $table"' EXIT
  nft "table $table; delete table $table; table $table { set s { type $family; flags interval; elements = { $2 }; }; }" &&
    nft "get element $table s { $1 }"
) >/dev/null 2>&1

# Fails if ssh_from leaves out the address that this run connects from.
refuse_lockout() {
  ranges=$(sed -n 's/^ssh //p' rules)
  if [ -z "$ranges" ]; then
    return 0
  fi
  client=$(login_address)
  [ -n "$client" ] || fail 'It cannot be told where this run comes from, so ssh_from is not applied. That needs sshd to log logins.'
  for range in $ranges; do
    if in_range "$client" "$range"; then
      return 0
    fi
  done
  fail "This run comes from $client, which ssh_from would lock out. Nothing was changed."
}

require_debian
apt_install nftables

ports=$(ssh_ports)
[ -n "$ports" ] || fail 'The port of SSH cannot be found, so the firewall is not set up'
ruleset "$ports" >rules.nft
nft --check --file rules.nft || fail 'nftables refuses these rules. Nothing was changed.'
refuse_lockout

put_file rules.nft "$RULES"
put_file provisioning-firewall.service /etc/systemd/system/provisioning-firewall.service
old_drop_in=$(cat "$DROP_IN" 2>/dev/null || true)
put_file nftables.conf "$DROP_IN"
if [ "$old_drop_in" != "$(cat nftables.conf)" ]; then
  systemctl daemon-reload
fi
keep_running provisioning-firewall
# Loads the rules every time, because they or the table may have changed since the unit loaded it.
nft --file "$RULES"
watch_command 'the live rules' '/usr/sbin/nft --stateless --numeric-protocol list table inet provisioning'

output software_version "$(package_version nftables)"
