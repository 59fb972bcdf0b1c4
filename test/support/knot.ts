// A real primary name server, and `dig` to ask it.
import { randomBytes } from 'node:crypto';
import { execa } from 'execa';
import { makeFolder, removeFolder, writeFiles } from './folders.js';
import { until } from './lab/until.js';
import { freePort } from './ports.js';
import { findProgram } from './programs.js';

export const knotNeeds = ['knotd', 'knotc', 'dig'];

/**
 * Serves `zones`, which are empty but for the zone-file lines in `records[zone]`. Those in `signed` have DNSSEC.
 * `keys` adds to the key `ops`, as `{ NAME: { algorithm, actions } }`. The caller calls `stop`.
 * In a lab: `startKnot({ address: lab.address, port: 53, prefix: lab.enter })`.
 */
export async function startKnot({
  address = '127.0.0.1',
  port = undefined,
  prefix = [],
  zones = ['example.com'],
  records = {},
  signed = [],
  keys: moreKeys = {},
} = {}) {
  const folder = makeFolder();
  const keys = Object.entries({ ops: {}, ...moreKeys }).map(([name, more]) => ({
    ...{ name, algorithm: 'hmac-sha256', actions: ['transfer', 'update'], ...more },
    secret: randomBytes(32).toString('base64'),
  }));
  const listenPort = port ?? (await freePort(address));
  writeFiles(folder, {
    'knot.conf': configuration({ folder, listen: `${address}@${listenPort}`, keys, zones, signed }),
    ...Object.fromEntries(zones.map((zone) => [`${zone}.zone`, zoneFile(records[zone])])),
  });

  function run(program, args, options = {}) {
    const [first, ...rest] = [...prefix, findProgram(program), ...args];
    return execa(first, rest, { stdin: 'ignore', ...options });
  }

  const daemon = run('knotd', ['--config', `${folder}/knot.conf`], { reject: false, all: true, buffer: false });
  const knot = {
    address,
    port: listenPort,
    log: '',

    /** The account's settings. */
    settings(keyName = 'ops') {
      const { name, algorithm, secret } = keys.find((key) => key.name === keyName);
      return { type: 'rfc2136', server: `${address}:${listenPort}`, key: { name, algorithm, secret } };
    },

    /** The lines that dig prints, with single spaces between the fields. */
    async dig(...args) {
      const { stdout } = await run('dig', [
        '-r',
        `@${address}`,
        '-p',
        String(listenPort),
        '+tcp',
        '+norecurse',
        ...args,
      ]);
      return stdout
        .split('\n')
        .filter(Boolean)
        .map((line) => line.replace(/^(\S+)\s+(\d+)\s+IN\s+(\S+)\s+/, '$1 $2 $3 '));
    },

    /** What a client is told, sorted. */
    lookUp: async (name, type = 'A') => (await knot.dig('+short', '-q', name, '-t', type)).sort(),

    /** Every record but the SOA, as "NAME. TTL TYPE DATA", sorted. */
    async dump(zone = zones[0]) {
      const lines = await knot.dig('-k', `${folder}/ops.key`, '+noall', '+answer', '-q', zone, '-t', 'AXFR');
      if (!lines[0]?.includes(' SOA ')) throw new Error(`The transfer of ${zone} failed: ${lines}`);
      return lines.slice(1, -1).sort();
    },

    /** Replaces a set as a person would. `texts` are as in a zone file; with none, the set is deleted. */
    async edit(zone, { name, type, ttl = 300, texts = [] }) {
      const commands = [
        `zone-begin ${zone}`,
        // What is unset must exist.
        ...((await knot.dump(zone)).some(isOf(zone, name, type)) ? [`zone-unset ${zone} ${name} ${type}`] : []),
        ...texts.map((text) => `zone-set ${zone} ${name} ${ttl} ${type} ${text}`),
        `zone-commit ${zone}`,
      ];
      const input = `${commands.join('\n')}\n`;
      const { all } = await run('knotc', ['--socket', `${folder}/knot.sock`], { stdin: 'pipe', input, all: true });
      if (/error/.test(all)) throw new Error(`knotc failed: ${all}`);
    },

    async stop() {
      daemon.kill('SIGKILL');
      await daemon;
      removeFolder(folder);
    },
  };
  daemon.all.on('data', (chunk) => (knot.log += chunk));
  writeFiles(folder, { 'ops.key': `key "ops" { algorithm ${keys[0].algorithm}; secret "${keys[0].secret}"; };\n` });

  const isReady = () =>
    knot.log.includes('server started') && knot.log.match(/\] loaded, serial/g)?.length >= zones.length;
  await until('knotd to start', () => daemon.exitCode !== null || isReady(), 60_000).catch(() => undefined);
  if (isReady()) return knot;
  await knot.stop();
  throw new Error(`knotd did not start: ${knot.log}`);
}

function isOf(zone, name, type) {
  const whole = name === '@' ? `${zone}.` : `${name}.${zone}.`;
  return (line) => line.split(' ')[0] === whole && line.split(' ')[2] === type;
}

/** A name that does not exist is cached for one second only. */
function zoneFile(lines = []) {
  return ['$TTL 300', '@ SOA ns.invalid. ops.invalid. 1 3600 600 86400 1', '@ NS ns.invalid.', ...lines, ''].join('\n');
}

function configuration({ folder, listen, keys, zones, signed }) {
  return `server:
  rundir: ${folder}
  listen: ${listen}
  udp-workers: 1
  tcp-workers: 1
  background-workers: 1
log:
  - target: stderr
    any: info
database:
  storage: ${folder}
key:
${keys.map(({ name, algorithm, secret }) => `  - id: ${name}\n    algorithm: ${algorithm}\n    secret: ${secret}`).join('\n')}
acl:
${keys.map(({ name, actions }) => `  - id: ${name}\n    key: ${name}\n    action: [${actions.join(', ')}]`).join('\n')}
template:
  - id: default
    storage: ${folder}
    zonefile-sync: -1
    journal-content: none
    acl: [${keys.map(({ name }) => name).join(', ')}]
zone:
${zones.map((zone) => `  - domain: ${zone}\n    dnssec-signing: ${signed.includes(zone) ? 'on' : 'off'}`).join('\n')}
`;
}
