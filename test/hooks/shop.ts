import { join } from 'node:path';
import { linesOf, testInfra } from '../support/infra.js';

/**
 * A disruptive cluster `shop` on local servers n1, n2, …, behind a taskserv `gate` that drains. Every script notes what
 * it does in one file. It then waits while the operator's home has `hold-NOTE`, and fails while it has `fail-NOTE`, with
 * dashes for the spaces of its note. The release `broken` installs, and fails its health check.
 */
export function shop(size, manifest = {}) {
  const servers = Array.from({ length: size }, (_, index) => ({ hostname: `n${index + 1}` }));
  const infra = testInfra({
    'settings.yaml': {
      name: 'hooks',
      defaults_servers: { taskservs: ['gate'], clusters: ['shop'] },
      clusters: { shop: { vars: { release: 'one' } } },
      servers,
    },
  });
  const trace = join(infra.home, 'trace');
  const note = (words) => `echo "${words}" >>'${trace}'
flag=$(echo "${words}" | tr ' ' -)
while [ -e '${infra.home}'/hold-$flag ]; do sleep 0.05; done
[ ! -e '${infra.home}'/fail-$flag ]
`;
  infra.write({
    'library/taskservs/gate/package.yaml': { hooks: { drain: 'hooks/close.sh', undrain: 'hooks/open.sh' } },
    'library/taskservs/gate/default/install.sh': 'true',
    'library/taskservs/gate/default/hooks/close.sh': `touch "$HOME/drained"\n${note('drain $PROVISIONING_HOSTNAME')}`,
    'library/taskservs/gate/default/hooks/open.sh': `${note('undrain $PROVISIONING_HOSTNAME')}rm -f "$HOME/drained"`,
    'library/clusters/shop/package.yaml': {
      version: '1.0.0',
      disruptive: true,
      hooks: { before_rollout: 'migrate.sh' },
      health: [{ command: '! grep broken "$HOME/release"', timeout: '500ms', interval: '50ms' }],
      ...manifest,
    },
    'library/clusters/shop/default/members.j2': '{{ cluster.members | length }}',
    'library/clusters/shop/default/migrate.sh': note('migrate $VAR_RELEASE'),
    'library/clusters/shop/default/install.sh': `${note('install $VAR_RELEASE $PROVISIONING_HOSTNAME')}echo "$VAR_RELEASE" >"$HOME/release"`,
  });
  let seen = 0;
  const each = (read) => servers.map(({ hostname }) => read(hostname));
  return {
    ...infra,
    trace: () => linesOf(trace),
    /** What was noted since the last call. */
    news() {
      const lines = linesOf(trace).slice(seen);
      seen += lines.length;
      return lines;
    },
    release: (name) => infra.edit((settings) => (settings.clusters.shop.vars.release = name)),
    releases: () => each((hostname) => infra.readOn(hostname, 'release')?.trim()),
    drained: () => each((hostname) => infra.readOn(hostname, 'drained') !== undefined),
    flag: (kind, words) => join(infra.home, `${kind}-${words.replaceAll(' ', '-')}`),
  };
}

/** The notes of one update. */
export const update = (release, hostname) => [
  `drain ${hostname}`,
  `install ${release} ${hostname}`,
  `undrain ${hostname}`,
];

/** The hostnames, in the order in which they drained. Members of one role may go in any order. */
export const orderIn = (notes) => [...new Set(notes.flatMap((line) => /^drain (.*)/.exec(line)?.[1] ?? []))];
