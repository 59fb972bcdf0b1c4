# Writing files, on any Linux. Needs base.sh.

# put_file SOURCE TARGET [MODE [OWNER:GROUP]]: replaces TARGET in one step, if it differs, and watches it.
# SOURCE - is standard input.
put_file() {
  case $2 in /*) watch_path "$2" ;; esac
  put_file_unwatched "$@"
}

# As put_file, for a file that others change afterwards.
put_file_unwatched() (
  target=$2 mode=${3:-644} owner=${4:-root:root}
  # Programs that read a whole folder skip a name like this.
  draft=${target%/*}/.${target##*/}.new~
  # Most files are as they should be, which takes few processes to tell.
  if [ "$1" != - ] && [ -f "$1" ] && [ ! -e "$draft" ] && cmp -s -- "$1" "$target" &&
    [ "$(stat -c %a:%U:%G "$target")" = "$mode:$owner" ]; then
    exit 0
  fi
  (umask 022 && mkdir -p "${target%/*}/")
  rm -f "$draft"
  (umask 077 && cat -- "$1" >"$draft")
  chown "$owner" "$draft"
  chmod "$mode" "$draft"
  if cmp -s "$draft" "$target" && [ "$(stat -c %a:%u:%g "$draft")" = "$(stat -c %a:%u:%g "$target")" ]; then
    rm "$draft"
  else
    sync "$draft"
    mv -fT "$draft" "$target"
    echo "Wrote $target"
  fi
)
