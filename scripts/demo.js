// Creates three local servers, installs a cluster that serves HTTP on them, asks each for its page, and cleans up.
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const launcher = resolve('bin/provisioning.js');
const infra = mkdtempSync(join(tmpdir(), 'provisioning-demo-'));
cpSync('examples/demo', infra, { recursive: true });
const options = { cwd: infra, env: { ...process.env, PROVISIONING_INFRA: infra, DEMO_NODE: process.execPath } };

function show(command) {
  console.log(`\n$ provisioning ${command}`);
  const { status } = spawnSync(process.execPath, [launcher, ...command.split(' ')], { ...options, stdio: 'inherit' });
  if (status !== 0) throw new Error(`"provisioning ${command}" exited with ${status}`);
}

// Ctrl-C reaches the running command too. This process stays, to clean up.
process.on('SIGINT', () => undefined);
try {
  show('server create');
  show('cluster install --mode library-server');
  for (const hostname of ['web-1', 'web-2', 'web-3']) {
    const port = execFileSync(process.execPath, [launcher, 'server', 'ssh', hostname, '--', 'cat site/port'], options);
    const url = `http://127.0.0.1:${Number(port)}/`;
    const reply = await fetch(url);
    if (!reply.ok) throw new Error(`${url} answered with ${reply.status}`);
    process.stdout.write(`\n$ curl ${url}\n${await reply.text()}`);
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  show('server delete --all --yes');
  rmSync(infra, { recursive: true, force: true });
}
