# The part of the runner that finds an earlier upload to start from. It is sent after runner.sh.
#
# shellcheck disable=SC2154

# TARGET OWNER VARIABLE HASH. Fills TARGET/content with hard links to any upload with that hash, or else to the newest
# of this install and variable, whose index is then TARGET/base. Another run may remove that one meanwhile, which leaves
# TARGET/content empty.
p_start_upload() {
  p_base=
  for p_file in "$p_home"/*/files.*/uploads/*/index; do
    [ -s "$p_file" ] || continue
    read -r p_line <"$p_file" || continue
    if [ "$p_line" = "$4" ] && p_untouched "${p_file%/*}"; then
      p_link_upload "${p_file%/*}" "$1" && cp "$p_file" "$1/index" && printf same && return
    fi
    case $p_file in "$p_home"/*."$2"/files.*/uploads/"$3"/index) ;; *) continue ;; esac
    # shellcheck disable=SC3013
    if [ -z "$p_base" ] || [ "$p_file" -nt "$p_base/index" ]; then p_base=${p_file%/*}; fi
  done 2>/dev/null
  if [ -n "$p_base" ] && p_untouched "$p_base" && p_link_upload "$p_base" "$1"; then
    ln "$p_base/index" "$1/base" && cat "$1/base" && return
  fi 2>/dev/null
  rm -rf "$1" && mkdir -p "$1" && mkdir -m 755 "$1/content"
}

# FOLDER. Fails if a script has changed that upload: its content, its list of files, an owner or a mode.
p_untouched() {
  p_line=$(find "$1/content" -newer "$1/index" -o ! -user "$(id -u)" -o ! -type l ! -perm 644 ! -perm 755) && [ -z "$p_line" ]
}

# FROM TO
p_link_upload() { rm -rf "$2" && mkdir -p "$2" && cp -al "$1/content" "$2/content"; }
