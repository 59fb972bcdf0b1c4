# Also where Debian's own unit and kubeadm keep their data.
for folder in "$VAR_DATA_DIR/data" "$VAR_DATA_DIR" /var/lib/etcd/data /var/lib/etcd/default /var/lib/etcd; do
  if [ -d "$folder/member" ]; then
    echo "Found etcd's data in $folder"
    exit 0
  fi
done
exit 1
