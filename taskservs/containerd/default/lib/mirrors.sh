MIRRORS=/etc/containerd/certs.d
MIRROR_MARK='# Written by provisioning.'

# write_mirrors LIST: writes a hosts.toml for each registry in LIST, and removes those that it wrote for others. LIST
# has lines of REGISTRY "URL". containerd reads these files at each pull, so it needs no restart.
write_mirrors() {
  # The folder may exist, because uninstall.sh runs in the same working folder as the last install.
  rm -rf mirrors
  mkdir mirrors
  while read -r registry url; do
    if [ -z "$registry" ]; then
      continue
    fi
    if [ ! -e "mirrors/$registry" ]; then
      echo "$MIRROR_MARK" >"mirrors/$registry"
    fi
    printf '[host.%s]\ncapabilities = ["pull", "resolve"]\n' "$url" >>"mirrors/$registry"
  done <"$1"
  for file in mirrors/*; do
    if [ -e "$file" ]; then
      put_file "$file" "$MIRRORS/${file##*/}/hosts.toml"
    fi
  done
  for folder in "$MIRRORS"/*; do
    if [ ! -e "mirrors/${folder##*/}" ] && grep -qsxF "$MIRROR_MARK" "$folder/hosts.toml"; then
      rm "$folder/hosts.toml"
      rmdir --ignore-fail-on-non-empty "$folder"
    fi
  done
}
