// The waits that real infras have. Each case returns rows, as those of cases.js do.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { command, NAMES, pdsh, pdshRunning, settingsFor, writeFiles } from './contenders.js';
import { addressOf, DELAYED_PORT, DIRECT_PORT, ROUND_TRIP_MS } from './fleet.js';
import { race, timed } from './measure.js';
import { ratioRow, tenthRow } from './rows.js';

function infra(fleet, size, port, packages, files) {
  const folder = mkdtempSync(join(fleet.folder, 'waits-'));
  writeFiles(folder, { ...settingsFor(fleet, folder, size, port, packages), ...files(folder) });
  return { folder, run: (...args) => command(fleet, folder, args) };
}

const expecting = (pattern, run) => async () => {
  const result = await run();
  if (!pattern.test(result.output)) throw new Error(`expected ${pattern} in:\n${result.output}`);
  return result;
};

/** Ten packages on each server, each of which watches two files. */
export async function watchingFleet(fleet, size) {
  const script = (folder) => `for number in 1 2; do
  file=${folder}/files/$PROVISIONING_HOSTNAME-$PROVISIONING_NAME-$number
  echo "setting = $number" >"$file"
  echo "$file" >>"$PROVISIONING_WATCH"
done\n`;
  const { run } = infra(fleet, size, DIRECT_PORT, { taskservs: NAMES }, (folder) => ({
    'files/.keep': '',
    ...Object.fromEntries(NAMES.map((name) => [`library/taskservs/${name}/default/install.sh`, script(folder)])),
  }));
  await run('apply');
  return {
    verify: expecting(new RegExp(`^${size * 11} unchanged`, 'm'), () => run('apply', '--verify')),
    status: () => run('status', '--exit-code'),
  };
}

/** Two ways to bring a folder of 5,000 files up to date after one has changed. Each is followed by a check of that file. */
export async function changedUpload(fleet) {
  const { folder, run } = infra(
    fleet,
    1,
    DELAYED_PORT,
    { taskservs: [{ name: 'site', vars: { site: 'site' } }] },
    (top) => ({
      'library/taskservs/site/package.yaml': 'vars:\n  site: { type: string, upload: true }\n',
      'library/taskservs/site/default/install.sh': `ln -sfn "$VAR_SITE" ${top}/ours\n`,
    }),
  );
  const write = (path) => writeFileSync(join(folder, 'site', path), randomBytes(40 * 1024));
  for (let index = 0; index < 5000; index++) {
    mkdirSync(join(folder, `site/${index % 100}`), { recursive: true });
    write(`${index % 100}/${index}`);
  }
  const ssh = ['ssh', ...fleet.sshFlags, '-p', DELAYED_PORT].join(' ');
  const rsync = () =>
    timed(['rsync', '-a', '--delete', '-e', ssh, `${folder}/site/`, `root@${addressOf(0)}:${folder}/theirs`]);
  const afterChange = (send, copy) => async () => {
    write('7/7');
    const result = await send();
    if (!readFileSync(`${folder}/site/7/7`).equals(readFileSync(`${folder}/${copy}/7/7`)))
      throw new Error(`${copy} is stale`);
    return result;
  };
  await rsync();
  await run('apply');
  execFileSync('sync');
  return { floor: afterChange(rsync, 'theirs'), ours: afterChange(() => run('apply'), 'ours') };
}

/** A first install of packages that each write an output, on one server. `bytes` counts both directions. */
function packagesWithOutputs(fleet, count) {
  const names = Array.from({ length: count }, (_, index) => `p${index}`);
  const files = () =>
    Object.fromEntries(
      names.map((name) => [
        `library/taskservs/${name}/default/install.sh`,
        'echo key=value >>"$PROVISIONING_OUTPUT"\n',
      ]),
    );
  const carried = () => Number(/lo: *(\d+)/.exec(readFileSync('/proc/net/dev', 'utf8'))[1]);
  return async () => {
    const { run } = infra(fleet, 1, DIRECT_PORT, { taskservs: names }, files);
    const before = carried();
    return { ...(await run('apply')), bytes: carried() - before };
  };
}

/** `bytes` is the size of what it prints. */
function graphOfMembers(fleet, count) {
  const { run } = infra(fleet, count, DIRECT_PORT, { clusters: ['ring'] }, () => ({
    'library/clusters/ring/default/install.sh': 'true\n',
    'library/clusters/ring/default/peers.j2':
      '{% for member in cluster.members %}{{ member.ip_addresses.pub }}\n{% endfor %}',
  }));
  return () => run('graph');
}

export const WAITS = {
  async verify(fleet) {
    const { verify } = await watchingFleet(fleet, 50);
    const { floor, ours } = await race(5, { floor: () => pdsh(fleet, 50, DIRECT_PORT), ours: verify });
    return [ratioRow('50 servers, nothing to change, `--verify` of 20 files each', ours, floor, 'pdsh', 1.3)];
  },
  async status(fleet) {
    const { status } = await watchingFleet(fleet, 200);
    const { floor, ours } = await race(3, { floor: () => pdshRunning(fleet, 200, DIRECT_PORT, 'true'), ours: status });
    return [ratioRow('`status` of 200 servers', ours, floor, 'pdsh running `true`', 1.3)];
  },
  async upload(fleet) {
    const { floor, ours } = await race(5, await changedUpload(fleet));
    return [ratioRow(`One of 5,000 uploaded files has changed, ${ROUND_TRIP_MS} ms`, ours, floor, 'rsync', 1.5)];
  },
  async outputs(fleet) {
    const { few, many } = await race(3, { few: packagesWithOutputs(fleet, 20), many: packagesWithOutputs(fleet, 200) });
    return [tenthRow('200 packages with outputs on one server', many, few)];
  },
  async graph(fleet) {
    const { few, many } = await race(3, { few: graphOfMembers(fleet, 100), many: graphOfMembers(fleet, 1000) });
    return [tenthRow('`graph` of 1,000 members that list each other', many, few)];
  },
};
