// The cases that need real servers. They run in the system tests' lab, which has namespaces of its own.
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { race, timed } from './measure.js';
import { pod } from './pod.js';
import { ratioRow, time } from './rows.js';

/** The lab is TypeScript for vitest. This bundles it without that, and keeps each file's own URL for the files beside it. */
async function importLab() {
  const files = ['lab/index', 'lab/app', 'lab/s3', 'lab/kubernetes', 'folders', '../bundles/api-server'];
  files.push('../../providers/container/flags', '../../providers/container/host');
  const setup = (plugin) => {
    plugin.onResolve({ filter: /^vitest$/ }, ({ path }) => ({ path, namespace: 'empty' }));
    plugin.onLoad({ filter: /./, namespace: 'empty' }, () => ({ contents: 'module.exports = {}' }));
    plugin.onLoad({ filter: /\.ts$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path))),
      loader: 'ts',
    }));
  };
  const outfile = `${import.meta.dirname}/../build/bench-lab.js`;
  const contents = files.map((file) => `export * from '../test/support/${file}.ts';`).join('\n');
  const plugins = [{ name: 'lab', setup }];
  await build({
    stdin: { contents, resolveDir: import.meta.dirname },
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    plugins,
  });
  return import(outfile);
}

/** Runs `work` with one container server on Debian 13. */
async function withServer(work) {
  const support = await importLab();
  const lab = await support.startLab({ debian: 13 });
  const cwd = `${lab.folder}/infra`;
  const declare = (server, more) =>
    support.writeFiles(cwd, {
      'settings.yaml': { name: 'bench', servers: { a: { provider: 'container', ...server } }, ...more },
    });
  const command = (...args) =>
    timed([...lab.enter, process.execPath, `${import.meta.dirname}/../bin/provisioning.js`, '--infra', cwd, ...args]);
  const sh = async (script) => (await lab.exec('bench', 'a', script)).stdout;
  /** Times a script by the server's own clock, and so without the way there. */
  const timedThere = async (script) => ({
    seconds: Number(await sh(`began=$(date +%s%N); { ${script}; } >/dev/null; echo $(($(date +%s%N) - began))`)) / 1e9,
  });
  try {
    return await work({ ...support, lab, cwd, declare, command, sh, timedThere });
  } finally {
    await lab.stop();
  }
}

export const LAB_CASES = {
  addition: () =>
    withServer(async ({ cwd, writeFiles, command }) => {
      const applyTo = (size, ...flags) => {
        const servers = Array.from({ length: size }, (_, index) => ({ hostname: `s${index}` }));
        const defaults = { provider: 'container', taskservs: ['os', 'firewall'] };
        writeFiles(cwd, { 'settings.yaml': { name: 'bench', defaults_servers: defaults, servers } });
        return command('apply', ...flags);
      };
      const addTo = async (size) => {
        const reset = () => applyTo(size, '--prune', '--yes');
        return (await race(3, { reset, added: () => applyTo(size + 1) })).added;
      };
      const few = await addTo(3);
      return [ratioRow('Adding a server to 30 with `os` and `firewall`', await addTo(30), few, 'adding one to 3', 2)];
    }),

  async objects() {
    const { startApiServer, makeFolder, removeFolder, writeFiles } = await importLab();
    const [api, cwd] = [await startApiServer(), makeFolder()];
    const ours = (...args) =>
      timed([process.execPath, `${import.meta.dirname}/../bin/provisioning.js`, 'bundle', ...args], { cwd });
    const cluster = ['--kubeconfig', api.kubeconfig];
    try {
      const resources = Array.from({ length: 2000 }, (_, index) => [
        `c${index}`,
        { kind: 'ConfigMap', data: { key: 'value' } },
      ]);
      const bundle = { namespace: 'default', resources: Object.fromEntries(resources) };
      writeFiles(cwd, { 'settings.yaml': { name: 'bench' }, 'bundles/many.yaml': bundle });
      await ours('apply', 'many', ...cluster);
      await ours('render', 'many', '--output', 'rendered');
      const diff = 'kubectl diff --server-side --recursive --filename rendered "$@" >/dev/null || [ $? = 1 ]';
      const { plan, floor } = await race(3, {
        plan: () => ours('apply', 'many', '--plan', ...cluster),
        floor: () => timed(['sh', '-c', diff, 'sh', ...cluster], { cwd }),
      });
      return [ratioRow('A plan of 2,000 Kubernetes objects', plan, floor, '`kubectl diff --server-side`', 1)];
    } finally {
      await api.stop();
      removeFolder(cwd);
    }
  },

  pod: async () => pod(await importLab()),

  release: () =>
    withServer(async ({ lab, startRegistry, LOGIN, declare, command, sh, timedThere }) => {
      const registry = await startRegistry(lab);
      let version = 0;
      const release = async () => {
        const vars = { ...LOGIN, image: await registry.push(`v${version++}`) };
        const taskservs = [{ name: 'docker', vars: { insecure_registries: [registry.host] } }];
        declare({ taskservs, clusters: ['app'] }, { clusters: { app: { vars } } });
        return command('apply');
      };
      const start = async () => {
        const run =
          'docker run --detach --name own --env PORT=80 --publish 127.0.0.1:81:80 "$(cat /var/lib/provisioning-apps/app/current/code)"';
        const result = await timedThere(`${run}; until curl -fs 127.0.0.1:81; do sleep 0.02; done`);
        await sh('docker rm --force own');
        return result;
      };
      await release();
      const results = await race(5, { release, start });
      return [
        [
          'A release of an app on one server',
          `${time(results.release)}; its container starts in ${time(results.start)}`,
        ],
      ];
    }),

  backup: () =>
    withServer(async ({ lab, startS3, declare, command, sh, timedThere }) => {
      const s3 = await startS3(lab);
      declare({ taskservs: ['postgres'] }, { backups: { ...s3.settings, schedule: '*-02-29' } });
      await command('apply');
      const { repository, password, env } = s3.settings;
      const variables = Object.entries({ ...env, RESTIC_REPOSITORY: repository, RESTIC_PASSWORD: password });
      const exports = `export HOME=/root ${variables.map((pair) => pair.join('=')).join(' ')}`;
      // Rows of a kilobyte, each different. The repository is emptied after each run, so that none profits from another.
      const fill = (rows) =>
        sh(
          `cd /; sudo -u postgres psql -qc 'CREATE TABLE IF NOT EXISTS t (v text); INSERT INTO t SELECT repeat(md5(random()::text), 32) FROM generate_series(1, ${rows}); CHECKPOINT' -c VACUUM`,
        );
      const thenEmptied = (script) => async () => {
        const result = await timedThere(`cd /; ${exports}; ${script}`);
        await sh(`${exports}; restic list snapshots --quiet | xargs restic forget --prune`);
        return result;
      };
      const ours = thenEmptied('systemctl start provisioning-backups');
      const peakMemory = async () => {
        const sample = "ps -eo rss,unit:40 | awk '/provisioning-backups/ { sum += $1 } END { print sum + 0 }'";
        const run = thenEmptied(
          `systemctl start provisioning-backups & while kill -0 $! 2>/dev/null; do ${sample}; sleep 0.2; done >/tmp/rss`,
        );
        await run();
        return `${Math.round(Number(await sh('sort -n /tmp/rss | tail -n 1')) / 1024)} MB`;
      };
      await fill(250_000);
      const quarter = await peakMemory();
      await fill(750_000);
      const { timer, pipe } = await race(3, {
        timer: ours,
        pipe: thenEmptied('sudo -u postgres pg_dump postgres | restic backup --stdin'),
      });
      const ratio = timer.seconds / pipe.seconds;
      return [
        [
          'A backup of 1 GB from PostgreSQL',
          `${time(timer)}, ${ratio.toFixed(2)} × pg_dump into restic (${time(pipe)})`,
          '1.2 ×',
          ratio <= 1.2,
        ],
        ['Its memory', `${await peakMemory()}; ${quarter} for a quarter of the data`],
      ];
    }),
};
