#!/bin/sh
# Lets a node use its public address as its own where the provider translates that onto another one.
# Usage: public-address.sh add|keep|remove, with the variables of /etc/kubernetes/public-address.env.
set -eu

TABLE='ip kubernetes-public-address'

add_rules() {
  nft --file - <<END
table $TABLE
delete table $TABLE
table $TABLE {
  chain prerouting {
    type nat hook prerouting priority dstnat - 1;
    ip daddr $ARRIVAL_ADDRESS tcp dport { $PORTS } dnat to $ADDRESS
  }
  chain postrouting {
    type nat hook postrouting priority srcnat - 1;
    oifname "$INTERFACE" ip saddr $ADDRESS snat to $ARRIVAL_ADDRESS
  }
}
END
}

add() {
  if ! nft "list table $TABLE" >/dev/null 2>&1; then
    add_rules
  fi
  # The label tells other packages that the address is still a translated one.
  if [ -z "$(ip -oneline address show to "$ADDRESS/32")" ]; then
    ip address add "$ADDRESS/32" dev "$INTERFACE" label "$INTERFACE:nat"
  fi
}

case $1 in
  add) add ;;
  keep)
    # The network manager removes addresses that it did not add whenever it restarts.
    while sleep 5; do
      add
    done
    ;;
  remove)
    ip address flush to "$ADDRESS/32"
    nft "table $TABLE; delete table $TABLE"
    ;;
esac
