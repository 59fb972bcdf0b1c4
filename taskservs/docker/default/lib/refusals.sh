# The servers that this taskserv does not install on. Nothing here changes anything.

refuse_other_packages() {
  for package in docker-ce docker-ce-cli containerd.io moby-engine podman-docker; do
    if is_installed "$package"; then
      fail "The package $package is installed here, and conflicts with the distribution's docker.io. Remove it first."
    fi
  done
  if [ -e /snap/bin/docker ]; then
    fail "Docker's snap is installed here, and conflicts with the distribution's docker.io. Remove it first."
  fi
}

# For the first install, on a server that may have been set up by hand.
refuse_takeover() {
  if systemctl is-active --quiet kubelet; then
    fail 'Kubernetes runs here, and Docker would drop the packets between its pods. Use another server.'
  fi
  if [ -s "$CONFIG" ]; then
    fail "$CONFIG was not written by this taskserv, and would be replaced. Move what it says to the variables, and remove it."
  fi
  if systemctl is-active --quiet docker && [ -n "$(docker ps --quiet)" ]; then
    fail 'A Docker that this taskserv did not install runs containers, which a restart would end. Stop it first, to have it taken over.'
  fi
}

refuse_old_firewall() {
  if [ -e /etc/provisioning-firewall.nft ] && ! grep -q 'chain published' /etc/provisioning-firewall.nft; then
    fail 'The firewall here is too old to filter published ports. Run "provisioning taskserv install firewall" first.'
  fi
}

# Fails if the server has a route into address_range, or one around it. Docker's own bridges do not count, nor do
# default routes and the halves of one that a VPN adds.
refuse_routed_range() {
  route=$({ ip -4 route show root "$VAR_ADDRESS_RANGE" && ip -4 route show match "$VAR_ADDRESS_RANGE"; } |
    grep -Ev '^default |^[0-9.]+/[0-7] ' | BRIDGES=$(container_bridges) awk '
      BEGIN { split(ENVIRON["BRIDGES"], names); for (i in names) own[names[i]] = 1 }
      { for (i = 1; i < NF; i++) if ($i == "dev" && !($(i + 1) in own)) { print $1 " on " $(i + 1); exit } }')
  if [ -n "$route" ]; then
    fail "Docker's range $VAR_ADDRESS_RANGE overlaps the route to $route. Set address_range to one that your networks do not use."
  fi
}
