import { join } from 'node:path';
import { linesOf, testInfra } from '../support/infra.js';

/**
 * A cluster on local servers n1, n2, … whose scripts note what they do in one file that outlives them. A member is
 * sick while it has a file `sick`, and its install fails, or waits, while the operator's home has `fail-HOST` or `hold-HOST`.
 */
export function ring(size, { admits = true, manifest = {}, files = {} } = {}) {
  const servers = Array.from({ length: size }, (_, index) => ({ hostname: `n${index + 1}`, clusters: ['ring'] }));
  const infra = testInfra({
    'settings.yaml': { name: 'members', clusters: { ring: { vars: { release: 1 } } }, servers },
  });
  const trace = join(infra.home, 'trace');
  const note = (words) => `echo "${words}" >>'${trace}'\n`;
  const scripts = {
    'install.sh': `${note('begin $PROVISIONING_HOSTNAME')}
while [ -e '${infra.home}'/hold-$PROVISIONING_HOSTNAME ]; do sleep 0.05; done
[ ! -e '${infra.home}'/fail-$PROVISIONING_HOSTNAME ]
if [ "\${PROVISIONING_BOOTSTRAP:-}" = 1 ]; then ${note('bootstrap $PROVISIONING_HOSTNAME')} echo "id-$$-$(date +%s)" >"$HOME/id"; fi
[ -z "\${JOIN_ID:-}" ] || echo "$JOIN_ID" >"$HOME/id"
rm -f "$HOME/sick"
echo "$VAR_RELEASE" >"$HOME/release"
${note('end $PROVISIONING_HOSTNAME')}`,
    'uninstall.sh': `${note('uninstall $PROVISIONING_HOSTNAME')}rm -f "$HOME/id"`,
    ...(admits && {
      'probe.sh': 'test -e "$HOME/id"',
      'admit.sh': `${note('admit $PROVISIONING_MEMBER_HOSTNAME on $PROVISIONING_HOSTNAME')}echo "id=$(cat "$HOME/id")" | tee -a "$PROVISIONING_OUTPUT"`,
      'evict.sh': note('evict $PROVISIONING_MEMBER_HOSTNAME on $PROVISIONING_HOSTNAME'),
    }),
    ...files,
  };
  infra.write({
    'library/clusters/ring/package.yaml': {
      version: '1.0.0',
      health: [{ command: '! test -e "$HOME/sick"', timeout: '60s', interval: '50ms' }],
      ...manifest,
    },
    ...Object.fromEntries(
      Object.entries(scripts).map(([name, text]) => [`library/clusters/ring/default/${name}`, text]),
    ),
  });
  let seen = 0;
  return {
    ...infra,
    trace: () => linesOf(trace),
    /** What was noted since the last call, of the lines that match. */
    news(pattern = /./) {
      const lines = linesOf(trace).slice(seen);
      seen += lines.length;
      return lines.filter((line) => pattern.test(line));
    },
    release: (number) => infra.edit((settings) => (settings.clusters.ring.vars.release = number)),
    sicken: (hostname) => infra.write({ [`.provisioning/local/${hostname}/home/sick`]: '' }),
    flag: (name) => join(infra.home, name),
  };
}

export const MEMBERSHIP = /^(bootstrap|admit|evict|uninstall)/;
