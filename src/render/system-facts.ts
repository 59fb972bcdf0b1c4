// What a server says of its own system, for `server.facts` and Ansible's facts.

export interface SystemFacts {
  /** The keys of /etc/os-release. */
  release: Record<string, string | undefined>;
  /** The other lines of the reply, by their first word. */
  said: Record<string, string | undefined>;
}

/** Prints a line for each fact. Only `withDomain` asks the resolver, which can be slow. */
export const factsScript = (withDomain: boolean): string => `PATH=$PATH:/sbin:/usr/sbin LC_ALL=C
exec 2>/dev/null
cat /etc/os-release; echo
echo system $(uname -s); echo kernel $(uname -r); echo arch $(uname -m); echo nodename $(uname -n)
echo debian_version $(cat /etc/debian_version)
echo cpus $(nproc || getconf _NPROCESSORS_ONLN)
echo all_cpus $(getconf _NPROCESSORS_ONLN || nproc)
echo sockets $(grep '^physical id' /proc/cpuinfo | sort -u | wc -l)
echo cores $(sed -n 's/^cpu cores.*: //p' /proc/cpuinfo | head -n 1)
echo memory_kb $(sed -n 's/^MemTotal: *\\([0-9]*\\).*/\\1/p' /proc/meminfo || echo $(($(sysctl -n hw.memsize) / 1024)))
echo route $(ip -4 route get 192.0.2.1)
echo addresses $(ip -o address | awk '$2 != "lo" { print $4 }')
echo fips $(cat /proc/sys/crypto/fips_enabled)
[ ! -d /run/systemd/system ] || echo service_manager systemd
${withDomain ? 'set -- $(getent ahosts "$(uname -n)"); [ $# = 0 ] || echo names $(getent hosts "$1" | head -n 1)' : ''}
true`;

export function parseFacts(text: string): SystemFacts {
  const pairs = (pattern: RegExp): Record<string, string> =>
    Object.fromEntries([...text.matchAll(pattern)].map(([, key = '', value = '']) => [key, value]));
  return { release: pairs(/^([A-Z_]+)=["']?([^"'\n]*)/gm), said: pairs(/^([a-z_]+) (.+)$/gm) };
}

/** What a template reads while the server has not been asked. */
export const PLACEHOLDER_FACTS = parseFacts(`ID=debian
VERSION_ID=13
VERSION_CODENAME=trixie
system Linux
kernel 6.12.0
arch x86_64
nodename localhost
cpus 2
all_cpus 2
memory_kb 4194304
route 192.0.2.1 via 127.0.0.1 dev eth0 src 127.0.0.1
addresses 127.0.0.1/8
service_manager systemd`);

export interface ServerFacts {
  os: { id: string; version: string };
  arch: string;
  cpus: number;
  memory_mb: number;
}

export function serverFactsOf({ release, said }: SystemFacts): ServerFacts {
  return {
    os: { id: release.ID ?? said.system?.toLowerCase() ?? '', version: release.VERSION_ID ?? '' },
    arch: said.arch ?? '',
    cpus: Number(said.cpus ?? 1),
    memory_mb: Math.floor(Number(said.memory_kb ?? 0) / 1024),
  };
}
