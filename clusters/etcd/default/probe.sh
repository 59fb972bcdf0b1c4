# Exits with 0 if this server holds etcd data. It also looks where Debian's own unit and kubeadm keep theirs.
for folder in "$VAR_DATA_DIR/data" "$VAR_DATA_DIR" /var/lib/etcd/data /var/lib/etcd/default /var/lib/etcd; do
  if [ -d "$folder/member" ]; then
    echo "Found etcd's data in $folder"
    exit 0
  fi
done
exit 1
