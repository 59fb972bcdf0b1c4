set -eu
# shellcheck source-path=SCRIPTDIR
. ./lib/runtime.sh

if [ "$VAR_DELETE_DATA" = true ]; then
  require_volumes "$DATA"
fi
uninstall_app
remove_private_rules
rm -rf "$CODE"
rmdir "${CODE%/*}" 2>/dev/null || true
# The user stays as long as its files do. The folder is only emptied if it is a mount point.
if [ "$VAR_DELETE_DATA" = true ] && id "$UNIT" >/dev/null 2>&1; then
  if [ -d "$DATA" ]; then
    find "$DATA" -xdev -mindepth 1 -delete
    rmdir "$DATA" 2>/dev/null || true
  fi
  userdel "$UNIT"
fi
