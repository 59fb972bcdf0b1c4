# Keeps the project's folder like the upload. Containers write there too, so it touches only the paths that an upload
# has brought. Those are listed in PATHS, and HASHES has what they held.

PATHS=$STATE/paths
HASHES=$STATE/hashes
MOST_FILES=10000

# Lists the upload in the files `folders`, `paths` and `hashes` of `staged`.
list_upload() (
  staged=$PWD/staged
  cd staged/project || exit
  if [ -n "$(find . -name "$(printf '*[\n\r]*')" -print -quit)" ]; then
    fail 'A file of the project has a line break in its name. Rename it.'
  fi
  find . -mindepth 1 -type d -printf '%P\n' | sort >"$staged/folders"
  find . ! -type d -printf '%P\n' | sort >"$staged/paths"
  if [ "$(wc -l <"$staged/paths")" -gt "$MOST_FILES" ]; then
    fail "The project has over $MOST_FILES files. Put them in an image, or name a folder that holds only what Compose needs."
  fi
  find . -type f -exec sha256sum {} + >"$staged/hashes"
)

# is_behind_link PATH: true if a folder on the way to it is a link. A container could have made that, to lead anywhere.
is_behind_link() {
  above=$1
  while [ "$above" != "${above%/*}" ]; do
    above=${above%/*}
    if [ -L "$PROJECT/$above" ]; then
      return 0
    fi
  done
  return 1
}

# save_if_edited PATH: keeps a copy of a file that is about to go, if it holds something that no upload has brought.
save_if_edited() (
  cd "$PROJECT" || exit
  if [ -L "$1" ] || [ ! -f "$1" ] || grep -qxF -e "$(sha256sum "./$1")" "$HASHES"; then
    exit 0
  fi
  mkdir -p "$ROOT/edited"
  cp --parents --preserve --backup=numbered "./$1" "$ROOT/edited"
  printf '%s\n' "$1 was changed on the server. A copy is in $ROOT/edited." >&2
)

# drop_paths KEPT_LIST: removes the paths of earlier uploads that are not in the list, and the folders that this empties.
drop_paths() {
  comm -23 "$PATHS" "$1" | while IFS= read -r path; do
    if is_behind_link "$path" || { [ -d "$PROJECT/$path" ] && [ ! -L "$PROJECT/$path" ]; }; then
      continue
    fi
    save_if_edited "$path"
    printf '%s\n' "$PROJECT/$path" >>"$CHANGED"
    rm -f "$PROJECT/$path"
    if [ "$path" != "${path%/*}" ]; then
      (cd "$PROJECT" && rmdir --parents -- "${path%/*}" 2>/dev/null) || true
    fi
  done
}

# A folder that exists keeps its owner and mode, which a container may have set.
make_folders() {
  while IFS= read -r path; do
    if [ -L "$PROJECT/$path" ] || [ -f "$PROJECT/$path" ]; then
      fail "The project has the folder $path, but $PROJECT/$path is a file or a link. Move that away."
    fi
    if [ ! -d "$PROJECT/$path" ]; then
      printf '%s\n' "$PROJECT/$path" >>"$CHANGED"
      mkdir -m 755 "$PROJECT/$path"
    fi
  done <staged/folders
}

# is_same SOURCE TARGET
is_same() {
  if [ -L "$1" ] || [ -L "$2" ]; then
    [ "$(readlink "$1")" = "$(readlink "$2")" ]
  else
    cmp -s "$1" "$2"
  fi
}

# put_path PATH
put_path() {
  source=staged/project/$1 target=$PROJECT/$1 mode=644
  if [ -x "$source" ]; then
    mode=755
  fi
  if is_same "$source" "$target"; then
    if [ ! -L "$target" ]; then
      chmod "$mode" "$target"
    fi
    return 0
  fi
  # Docker makes an empty folder where a container starts without its file.
  if [ -d "$target" ] && [ ! -L "$target" ] && ! rmdir "$target" 2>/dev/null; then
    fail "The project has the file $1, but $target is a folder with data. Move that away."
  fi
  save_if_edited "$1"
  printf '%s\n' "$target" >>"$CHANGED"
  if [ -L "$source" ] || [ -L "$target" ]; then
    rm -f "$target"
  fi
  if [ -L "$source" ]; then
    cp --no-dereference "$source" "$target"
  else
    put_file_unwatched "$source" "$target" "$mode"
  fi
}

put_project() {
  if [ ! -d "$PROJECT" ]; then
    mkdir -m 755 "$PROJECT"
  fi
  # Lists the old and the new together first, so that the next run can clean up after an interrupted one.
  touch "$PATHS" "$HASHES"
  sort -u "$PATHS" staged/paths | put_file_unwatched - "$PATHS" >/dev/null
  sort -u "$HASHES" staged/hashes | put_file_unwatched - "$HASHES" >/dev/null
  drop_paths staged/paths
  make_folders
  while IFS= read -r path; do
    put_path "$path"
    watch_path "$PROJECT/$path"
  done <staged/paths
  put_file_unwatched staged/paths "$PATHS" >/dev/null
  put_file_unwatched staged/hashes "$HASHES" >/dev/null
}
