. ./shared/system/all.sh
. ./shared/proxy.sh
. ./shared/haproxy.sh
. ./shared/network.sh

remove_haproxy
remove_private_rules
