import { fileURLToPath } from 'node:url';

const OPEN_PORTS = fileURLToPath(new URL('open-ports.js', import.meta.url));

/** Addresses of one network namespace in the lab, from which tests connect to servers. */
export const CLIENTS = {
  /** Anyone on the internet. */
  stranger: '192.0.2.2',
  /** Also on the internet, for tests of the variable `trusted`. */
  office: '192.0.2.130',
  /** In another private network, which is routed to the servers' own. */
  peered: '172.31.0.2',
};

// The lab is the router. Its own connections to a public address come from 192.0.2.1, so the operator is outside too.
const SET_UP = `
ip netns add clients
ip link add clients type veth peer name eth0 netns clients
ip address add 192.0.2.1/24 dev clients
ip address add 172.31.0.1/24 dev clients
ip link set clients up
ip route add 203.0.113.0/24 dev clients src 192.0.2.1
${Object.values(CLIENTS)
  .map((address) => `ip -netns clients address add ${address}/24 dev eth0`)
  .join('\n')}
ip -netns clients link set eth0 up
ip -netns clients route add default via 192.0.2.1
echo 1 >/proc/sys/net/ipv4/ip_forward
# A provider that translates lets no server send from its public address.
iptables -t raw -A PREROUTING -s 203.0.113.0/24 -j DROP
`;

/** Gives a lab a stand-in for the internet. Like the rest of the lab, it has no route out. */
export async function startInternet(lab) {
  const sh = (script) => lab.run('sh', ['-ec', script]);
  const asClient = (program, args, options) => lab.run('ip', ['netns', 'exec', 'clients', program, ...args], options);
  await sh(SET_UP);
  const translated = new Set();
  let tunnels = 0;

  return {
    asClient,

    /** Translates a public address one-to-one onto a server's private one, as AWS does. Resolves to the public one. */
    async translate(privateAddress) {
      const publicAddress = `203.0.113.${privateAddress.split('.')[3]}`;
      if (translated.has(publicAddress)) return publicAddress;
      translated.add(publicAddress);
      await sh(`
        iptables -t nat -I PREROUTING -d ${publicAddress} -j DNAT --to ${privateAddress}
        iptables -t nat -I OUTPUT -d ${publicAddress} -j DNAT --to ${privateAddress}
        for range in 192.0.2.0/24 198.51.100.0/24 203.0.113.0/24; do
          iptables -t nat -I POSTROUTING -s ${privateAddress} -m conntrack --ctorigdst $range -j SNAT --to ${publicAddress}
        done`);
      return publicAddress;
    },

    /**
     * Gives one server a second interface, with a public address and the default route, as the other clouds do.
     * Resolves to that address. It lasts until the server stops.
     */
    async addPublicInterface(infraName, hostname) {
      const filters = `--filter label=provisioning.infra=${infraName} --filter label=provisioning.hostname=${hostname}`;
      await sh(`
        pid=$(podman inspect --format '{{.State.Pid}}' $(podman ps --quiet ${filters}))
        ip link add public type veth peer name public0 netns $pid
        ip address add 198.51.100.1/24 dev public
        ip link set public up
        nsenter --target $pid --net sh -ec '
          ip address add 198.51.100.2/24 dev public0
          ip link set public0 up
          ip route add 172.31.0.0/24 via $(ip route show default | cut -d " " -f 3)
          ip route flush default
          ip route add default via 198.51.100.1'`);
      return '198.51.100.2';
    },

    /** Which of these TCP ports take a connection from that client. SSH must be open to it. */
    async openPorts(client, address, ports) {
      const { stdout } = await asClient(process.execPath, [OPEN_PORTS, client, address, ...ports.map(String)]);
      return JSON.parse(stdout);
    },

    /**
     * Whether the client can put a frame into the pod network `vxlan` by sending it to `address`. The frame asks who has
     * `node.address`, and a node that gets it notes the sender as a neighbour. `node.sh` runs a command there.
     */
    async entersPodNetwork(client, address, node) {
      const sender = `192.168.77.${++tunnels}`;
      const script = `
        ip link add tunnel type vxlan id 1 local ${client} remote ${address} dstport 8472
        ip address add ${sender}/24 dev tunnel
        ip link set tunnel up
        busybox arping -q -c 1 -w 1 -I tunnel -s ${sender} ${node.address} || true
        ip link delete tunnel`;
      await asClient('sh', ['-ec', script]);
      return (await node.sh(`ip neighbour show to ${sender} dev kube-vxlan`)) !== '';
    },
  };
}
