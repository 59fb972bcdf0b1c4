# shellcheck source-path=SCRIPTDIR
. ./lib/web.sh
. ./lib/backend.sh

remove_backend
remove_haproxy
remove_own_https
remove_private_rules
