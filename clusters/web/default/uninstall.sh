# shellcheck source-path=SCRIPTDIR
. ./lib/web.sh
. ./lib/backend.sh

remove_backend
remove_haproxy
remove_unused_https
remove_private_rules
