# Keeps a package's lines in a file that others edit too. Needs shared/debian.sh.

block_mark() {
  echo "# $1 provisioning $PROVISIONING_NAME"
}

# get_block FILE
get_block() {
  awk -v begin="$(block_mark BEGIN)" -v end="$(block_mark END)" \
    '$0 == end { inside = 0 } inside; $0 == begin { inside = 1 }' "$1"
}

# without_block FILE
without_block() {
  awk -v begin="$(block_mark BEGIN)" -v end="$(block_mark END)" \
    '$0 == begin { inside = 1 } !inside; $0 == end { inside = 0 } END { exit inside }' "$1" ||
    fail "$1 has lost its line \"$(block_mark END)\". Put it back, or remove the whole block."
}

# watch_block FILE: `--verify` reports a change to the block, and none to the rest of the file.
watch_block() (
  file=$(realpath "$1")
  case $file in
    *\'*) ;;
    *) watch_command "its lines in $(printf %s "$1" | tr : ' ')" ". ./shared/block.sh && get_block '$file'" ;;
  esac
)

# put_block FILE LINES: makes LINES the block, at the end of the file. No lines remove it. It watches the block alone.
put_block() (
  file=$(realpath "$1")
  watch_block "$1"
  without_block "$file" >block.draft
  [ "$2" != "$(get_block "$file")" ] || exit 0
  [ -z "$2" ] || printf '%s\n' "$(block_mark BEGIN)" "$2" "$(block_mark END)" >>block.draft
  if mountpoint -q "$file"; then
    # As /etc/hosts is in many containers, where it cannot be replaced.
    cat block.draft >"$file"
  else
    put_file_unwatched block.draft "$file" "$(stat -c %a "$file")" "$(stat -c %u:%g "$file")"
  fi
)
