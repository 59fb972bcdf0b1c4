# shellcheck disable=SC2034
. ./shared/system/all.sh
. ./shared/docker-mark.sh
. ./shared/network.sh
. ./shared/volume.sh

CONFIG=/etc/docker/daemon.json
DATA=/var/lib/docker
# It exists for as long as this taskserv is in charge of Docker. The containerd taskserv looks for it too.
STATE=/var/lib/provisioning-docker
NFTABLES_DROP_IN=/etc/systemd/system/nftables.service.d/provisioning-docker.conf

# Root's own logins, whoever runs this through sudo.
export DOCKER_CONFIG=/root/.docker
