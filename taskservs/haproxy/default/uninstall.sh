. ./shared/debian.sh
. ./shared/proxy.sh
. ./shared/haproxy.sh

remove_haproxy
