# Pinned downloads, from the internet, a mirror or a folder. It needs shared/debian.sh, and curl for a URL.

# has_checksum FILE SHA256
has_checksum() {
  [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$2  -" ]
}

# download BASE PATH SHA256 TARGET: BASE is a URL or a folder on this server. TARGET appears only once it is verified.
download() (
  source=${1%/}/$2 target=$4 draft=$4.part
  ! has_checksum "$target" "$3" || exit 0
  mkdir -p "${target%/*}"
  trap 'rm -f "$draft"' EXIT
  # A mirror's URL may hold a password, so it stays out of messages and off the command line.
  shown=$(printf '%s\n' "$source" | sed 's|://[^/]*@|://|')
  echo "Fetching $shown"
  case $source in
    /*) cp -- "$source" "$draft" ;;
    *)
      printf '%s\n' "$source" | sed 's/[\\"]/\\&/g; s/.*/url = "&"/' |
        curl --config - --globoff --fail --silent --show-error --location --retry 3 --connect-timeout 20 \
          --speed-limit 1024 --speed-time 60 --output "$draft"
      ;;
  esac || fail "Could not fetch $shown"
  has_checksum "$draft" "$3" || fail "$shown has the SHA-256 $(sha256sum <"$draft" | cut -d ' ' -f 1), but must have $3"
  mv -f "$draft" "$target"
)
