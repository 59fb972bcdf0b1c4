# For a package's backup scripts.

# path_key PATH: prints a file name that stands for the path, such as srv+shop for /srv/shop.
path_key() {
  printf '%s\n' "${1#/}" | sed 's|/*$||; s/%/%25/g; s/+/%2B/g; s|/|+|g; s/^\./%2E/'
}

# replace_with COPY TARGET: gives a file or folder the content, owners and modes of its copy, and nothing else.
# A folder itself stays, since it may be a mount point.
replace_with() {
  case $(realpath "$1")/ in
    "$(realpath "$2" 2>/dev/null || echo "$2")"/*) echo "$2 cannot be replaced, since it holds its own copy, $1" >&2 && return 1 ;;
  esac
  if [ -d "$1" ]; then
    [ -d "$2" ] || rm -f "$2"
    mkdir -p "$2"
    find "$2/" -mindepth 1 -maxdepth 1 ! -name lost+found -exec rm -rf {} +
    cp -a "$1/." "$2/"
  else
    mkdir -p "${2%/*}/"
    cp -p "$1" "$2"
  fi
}

# link_folders: reads lines of NAME FOLDER, and links each folder into the backup, so that it is saved where it lies.
link_folders() (
  grep . | while read -r name folder; do
    ln -s "$folder" "$PROVISIONING_BACKUP/$name"
  done
)

# restore_folders: reads the same lines, and puts each folder back.
restore_folders() (
  grep . | while read -r name folder; do
    if [ -e "$PROVISIONING_BACKUP/$name" ]; then
      replace_with "$PROVISIONING_BACKUP/$name" "$folder"
    else
      echo "The snapshot has nothing for $folder, which is left as it is"
    fi
  done
)

# require_holders FILE: before a restore, fails unless the file's lines of HOSTNAME ADDRESS are those of all that restore.
# Members whose installed files list different peers would each start a cluster of their own.
require_holders() {
  if [ -n "${PROVISIONING_HOLDERS:-}" ] && ! printf '%s\n' "$PROVISIONING_HOLDERS" | awk '
    NR == FNR { addresses[$1] = " " $2 " " $3 " "; missing++; next }
    NF { missing--; if (!($1 in addresses) || (NF > 1 && !index(addresses[$1], " " $2 " "))) differs = 1 }
    END { exit differs || missing != 0 }' - "$1"; then
    echo "$PROVISIONING_HOSTNAME knows other members or addresses than the settings have. Run \"provisioning apply\" first" >&2
    return 1
  fi
}

# random_mark FILE: prints a random word, which it keeps in the file. Kept beside some data, that can be its `identity`.
random_mark() {
  if [ ! -s "$1" ]; then
    od -An -N8 -tx1 /dev/urandom | tr -d ' ' >"$1"
  fi
  cat "$1"
}
