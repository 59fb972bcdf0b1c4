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

# random_mark FILE: prints a random word, which it keeps in the file. Kept beside some data, that can be its `identity`.
random_mark() {
  if [ ! -s "$1" ]; then
    od -An -N8 -tx1 /dev/urandom | tr -d ' ' >"$1"
  fi
  cat "$1"
}
