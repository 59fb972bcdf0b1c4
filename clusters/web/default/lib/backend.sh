install_backend() {
  if [ "$VAR_NETWORK" = private ] && [ -z "$PROVISIONING_PRIVATE_IP" ]; then
    fail "$PROVISIONING_HOSTNAME has no private address for the balancers to reach. Give it one, or set network: public"
  fi
  refuse_foreign nginx "$NGINX_CONFIG"
  require_volumes "$SITES" "${VAR_ROOT:-$SITES}"
  apt_install nginx-light curl iproute2
  # Disables nginx until it has our configuration. Debian's default site would listen on every address after a boot.
  if ! owns "$NGINX_CONFIG"; then
    systemctl disable --quiet nginx
  fi

  socket=$(own_socket)
  require_port nginx "$socket" "$NGINX_CONFIG"
  site=$SITES/$(digest_of lib/files.sh)
  write_site
  echo "d ${NGINX_SOCKET%/*} 0700 root root" | put_file - /etc/tmpfiles.d/nginx-status.conf
  install -d -m 700 "${NGINX_SOCKET%/*}"

  site_configuration >site.conf
  digest=$(digest_of site.conf)
  nginx_configuration >nginx.conf
  nginx -t -q -c "$PWD/nginx.conf" >check.log 2>&1 || fail "nginx refuses the new configuration: $(cat check.log)"
  # The previous site's folder is kept, because requests that are under way still read from it.
  last_site=$(sed -n "s|^    root \($SITES/.*\);$|\1|p" "$NGINX_CONFIG" 2>/dev/null || true)
  keep_private "$(private_backend_sockets)" "$VAR_TRUSTED $(resolve_addresses <balancers)"
  start_only_with_volumes nginx "${VAR_ROOT:-$SITES}"
  activate nginx nginx.conf "$NGINX_CONFIG" "$NGINX_SOCKET" "$digest"
  reopen_old_ports
  # An uninstall that was cut short has left it drained. The hook undrain ends any other drain.
  if grep -qsx uninstall "$DRAINING"; then
    rm "$DRAINING"
  fi
  watch_path "$site"
  find "$SITES" -mindepth 1 -maxdepth 1 ! -path "$site" ! -path "${last_site:-$site}" -exec rm -rf {} +
  output software_version "$(package_version nginx-light)"
}

# Writes the variable `files` into the folder $site. Where that is new, a reload switches nginx to all the files at once.
write_site() (
  umask 022
  rm -rf "$SITES/draft"
  write_file index.html "Served by $PROVISIONING_HOSTNAME"
  # shellcheck source=/dev/null
  . ./lib/files.sh
  if [ ! -d "$site" ]; then
    mv "$SITES/draft" "$site"
  elif [ "$(describe_site "$SITES/draft")" != "$(describe_site "$site")" ]; then
    # Repairs the folder that is being served, file by file, so that no request finds it gone.
    echo "Restoring $site"
    restore_site
  fi
)

describe_site() (
  cd "$1" && find . -printf '%y %m %U:%G %p\n' -type f -exec sha256sum {} + | sort
)

restore_site() (
  cd "$site" || exit
  find . -mindepth 1 -depth -exec sh -c '
    for path; do
      if [ -d "$path" ] && [ ! -L "$path" ]; then kind=-d; else kind=-f; fi
      test "$kind" "$0/$path" || rm -rf "$path"
    done' "$SITES/draft" {} +
  cd "$SITES/draft" || exit
  find . -type d -exec sh -c 'for path; do install -d -m 755 -o root -g root "$0/$path"; done' "$site" {} +
  find . -type f -exec sh -c 'for path; do mv -fT "$path" "$0/$path"; done' "$site" {} +
)

write_file() {
  mkdir -p "$(dirname "$SITES/draft/$1")"
  printf %s "$2" >"$SITES/draft/$1"
}

# Prints the socket that nginx had before this change, if that is another one. nginx keeps it until the next change,
# because the balancers learn of a new port or address only after every backend has it.
former_socket() (
  former=$(sed -n 's/^    listen \(.*\); # current$/\1/p' "$NGINX_CONFIG" 2>/dev/null || true)
  if [ "${former:-$socket}" != "$socket" ] && is_local_address "$(printf %s "${former%:*}" | tr -d '[]')"; then
    echo "$former"
  fi
)

former_listener() (
  former=$(former_socket)
  if [ -n "$former" ]; then
    echo "listen $former;"
  fi
)

private_backend_sockets() (
  private_socket "$VAR_NETWORK" "$VAR_BACKEND_PORT"
  former=$(former_socket)
  if [ -n "$former" ] && [ "$former" = "$(private_socket private "${former##*:}")" ]; then
    echo "$former"
  fi
)

site_configuration() {
  cat <<END
    listen $socket; # current
    $(former_listener)
    root ${VAR_ROOT:-$site};
    if (-f \$draining_file) { return 503; }
END
  if [ -n "$VAR_PROXY_PASS" ]; then
    cat <<END
    location / {
      proxy_pass $VAR_PROXY_PASS;
      proxy_http_version 1.1;
      proxy_set_header Host \$host_header;
      proxy_set_header Upgrade \$http_upgrade;
      proxy_set_header Connection \$connection_header;
    }
END
  fi
  printf '%s\n' "$VAR_EXTRA_CONFIG"
}

nginx_configuration() {
  cat <<END
$OWNER_LINE
user www-data;
worker_processes auto;
worker_rlimit_nofile 16384;
pid /run/nginx.pid;
error_log /var/log/nginx/error.log;
events { worker_connections 4096; }

http {
  include /etc/nginx/mime.types;
  default_type application/octet-stream;
  sendfile on;
  server_tokens off;
  # A redirect must not name this backend's port.
  absolute_redirect off;
  map \$http_x_web_check \$draining_file { default /nonexistent; 1 $DRAINING; }
  map \$http_x_web_check \$is_request { default 1; 1 0; 2 0; }
  map \$http_host \$host_header { default \$http_host; '' localhost; }
  map \$http_upgrade \$connection_header { default upgrade; '' close; }
  log_format balanced '\$http_x_forwarded_for - \$remote_user [\$time_local] "\$request" \$status \$body_bytes_sent '
                      '"\$http_referer" "\$http_user_agent"';
  access_log /var/log/nginx/access.log balanced if=\$is_request;

  server {
$(cat site.conf)
  }

  server {
    listen unix:$NGINX_SOCKET;
    access_log off;
    return 200 $digest;
  }
}
END
}

remove_backend() {
  if ! owns "$NGINX_CONFIG"; then
    return 0
  fi
  if [ "$VAR_DELETE_DATA" = true ]; then
    require_volumes "$SITES"
  fi
  # A server that is leaving has drained already.
  if [ ! -e "$DRAINING" ]; then
    drain_backend uninstall
  fi
  withdraw nginx "$NGINX_CONFIG"
  rm -rf "$DRAINING" /etc/tmpfiles.d/nginx-status.conf "${NGINX_SOCKET%/*}"
  if [ "$VAR_DELETE_DATA" = true ]; then
    rm -rf "$SITES"
  fi
}
