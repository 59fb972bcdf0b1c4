// Each case returns rows, as rows.js makes them.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import {
  ansible,
  command,
  findAnsibles,
  environment,
  pdsh,
  provisioning,
  settingsFor,
  writeFiles,
} from './contenders.js';
import { addressOf, DELAYED_PORT, DIRECT_PORT, ROUND_TRIP_MS } from './fleet.js';
import { race, timed } from './measure.js';
import { limitRow, ratioRow, time } from './rows.js';
import { WAITS } from './waits.js';

async function againstPdsh(fleet, label, size, port, [mostFirst, mostAgain]) {
  const ours = provisioning(fleet, size, port);
  const { floor, first, again } = await race(5, {
    floor: () => pdsh(fleet, size, port),
    first: ours.install,
    again: ours.repeat,
  });
  fleet.firstInstall = { ...fleet.firstInstall, [port]: first };
  return [
    ratioRow(`${label}, first install`, first, floor, 'pdsh', mostFirst),
    ratioRow(`${label}, nothing to change`, again, floor, 'pdsh', mostAgain),
  ];
}

async function againstAnsible(fleet, label, size, port, rounds) {
  const ours = fleet.firstInstall?.[port] ?? (await race(3, { first: provisioning(fleet, size, port).install })).first;
  const contenders = findAnsibles().map(({ name, ...options }) => [name, () => ansible(fleet, size, port, options)]);
  const others = await race(rounds, Object.fromEntries(contenders));
  return Object.entries(others).map(([name, other]) => [
    `${label}, ${name}`,
    `${time(other)}, ${(other.seconds / ours.seconds).toFixed(1)} × our first install`,
  ]);
}

const NEAR = '50 servers, loopback';
const FAR = `5 servers, ${ROUND_TRIP_MS} ms`;

/** Returns a function that validates a cluster of this size. */
export function clusterOf(fleet, size) {
  const folder = mkdtempSync(join(fleet.folder, 'validate-'));
  writeFiles(folder, {
    ...settingsFor(fleet, folder, size, DIRECT_PORT, { clusters: ['site'] }),
    'library/clusters/site/package.yaml': 'version: 1.0.0\nvars:\n  title: { type: string, default: Shop }\n',
    'library/clusters/site/default/install.sh': 'cp index.txt "$HOME"\n',
    'library/clusters/site/default/index.txt.j2': '{{ vars.title }} on {{ server.hostname }} in {{ cluster.name }}\n',
  });
  return async () => {
    const result = await command(fleet, folder, ['validate']);
    if (!result.output.includes(`${size} servers, ${size} installs`)) throw new Error(result.output);
    return result;
  };
}

/** Two ways to send one file to three servers, each followed by a check of the copies. */
export function largeFileTo(fleet, megabytes) {
  const folder = mkdtempSync(join(fleet.folder, 'large-'));
  const source = join(folder, 'library/taskservs/large/default');
  const state = join(folder, 'state');
  const servers = [0, 1, 2];
  writeFiles(folder, {
    ...settingsFor(fleet, folder, servers.length, DIRECT_PORT, { taskservs: ['large'] }),
    'library/taskservs/large/default/install.sh': `mv blob "${state}/$PROVISIONING_HOSTNAME"\n`,
  });
  execFileSync('sh', ['-c', `head -c ${megabytes * 2 ** 20} /dev/urandom >blob`], { cwd: source });
  const checked = (run, copyOf) => async () => {
    mkdirSync(state);
    execFileSync('sync');
    const result = await run();
    for (const index of servers) execFileSync('cmp', [join(source, 'blob'), copyOf(index)]);
    rmSync(state, { recursive: true });
    return result;
  };
  const pipe = (index) =>
    `tar -C ${source} -cf - . | ssh ${fleet.sshFlags.join(' ')} root@${addressOf(index)} 'mkdir ${state}/t${index} && tar -C ${state}/t${index} -xf -' &`;
  return {
    floor: checked(
      () => timed(['sh', '-c', `${servers.map(pipe).join(' ')} wait`]),
      (index) => join(state, `t${index}/blob`),
    ),
    ours: checked(
      () => command(fleet, folder, ['apply']),
      (index) => join(state, `s${index}`),
    ),
  };
}

async function largeFile(fleet) {
  const { floor, ours } = await race(3, largeFileTo(fleet, 1024));
  return [
    ratioRow('1 GB to 3 servers', ours, floor, 'tar through ssh', 2),
    limitRow('1 GB to 3 servers, memory', ours.megabytes, 250, ' MB'),
  ];
}

export const CASES = {
  async startup(fleet) {
    const { empty, help, small } = await race(21, {
      empty: () => timed([process.execPath, '-e', ''], { env: environment(fleet) }),
      help: () => command(fleet, fleet.folder, ['--help']),
      small: clusterOf(fleet, 3),
    });
    const more = ({ seconds }) => (seconds - empty.seconds) * 1000;
    return [
      limitRow('`--help`, over an empty `node`', more(help), 50, ' ms'),
      limitRow('`validate` of 3 servers, over an empty `node`', more(small), 200, ' ms'),
    ];
  },
  async validate(fleet) {
    const { few, many } = await race(3, { few: clusterOf(fleet, 500), many: clusterOf(fleet, 5000) });
    return [ratioRow('`validate` of 5,000 servers', many, few, '500 servers', 11)];
  },
  loopback: (fleet) => againstPdsh(fleet, NEAR, 50, DIRECT_PORT, [1.35, 1.1]),
  latency: (fleet) => againstPdsh(fleet, FAR, 5, DELAYED_PORT, [1.25, 1.75]),
  file: largeFile,
  ...WAITS,
  ansible: async (fleet, rounds) => [
    ...(await againstAnsible(fleet, NEAR, 50, DIRECT_PORT, rounds)),
    ...(await againstAnsible(fleet, FAR, 5, DELAYED_PORT, rounds)),
  ],
  // This goes last, since the million files that it leaves would slow the others.
  async scale(fleet, rounds) {
    const installOn = (size) => provisioning(fleet, size, DIRECT_PORT, { watch: true }).install;
    const { hundred } = await race(3, { hundred: installOn(100) });
    const { thousand } = await race(rounds, { thousand: installOn(1000) });
    const most = await installOn(10_000)();
    return [
      ratioRow('1,000 servers, first install', thousand, hundred, '100 servers', 11),
      limitRow('1,000 servers, memory', thousand.megabytes, 400, ' MB'),
      limitRow('1,000 servers, file descriptors', thousand.descriptors, 1128),
      ratioRow('10,000 servers, first install', most, thousand, '1,000 servers', 11),
      limitRow('10,000 servers, memory', most.megabytes, 1024, ' MB'),
    ];
  },
};
