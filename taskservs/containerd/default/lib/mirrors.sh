MIRRORS=/etc/containerd/certs.d
MIRROR_MARK='# Written by provisioning.'

# write_mirrors LIST: one `REGISTRY "URL"` a line. containerd reads these files at each pull, so nothing restarts.
write_mirrors() {
  # An uninstall runs in the folder that the install left.
  rm -rf mirrors
  mkdir mirrors
  while read -r registry url; do
    [ -n "$registry" ] || continue
    [ -e "mirrors/$registry" ] || echo "$MIRROR_MARK" >"mirrors/$registry"
    printf '[host.%s]\ncapabilities = ["pull", "resolve"]\n' "$url" >>"mirrors/$registry"
  done <"$1"
  for file in mirrors/*; do
    [ ! -e "$file" ] || put_file "$file" "$MIRRORS/${file##*/}/hosts.toml"
  done
  for folder in "$MIRRORS"/*; do
    if [ ! -e "mirrors/${folder##*/}" ] && grep -qsxF "$MIRROR_MARK" "$folder/hosts.toml"; then
      rm "$folder/hosts.toml"
      rmdir --ignore-fail-on-non-empty "$folder"
    fi
  done
}
