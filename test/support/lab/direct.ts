import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import container from '../../../providers/container/index.js';
import { Account } from '../../../src/providers/account.js';
import { quote } from '../../../src/base/text/shell.js';
import { until } from './until.js';

export const DEADLINE_MS = 180_000;

/**
 * Lets this process use the container provider on a lab's engine. PATH is never restored: a call that outlives a
 * failed test must fail with the lab, and not reach this machine's own engine.
 */
export function driveDirectly(lab, engine) {
  const log = `${lab.folder}/engine-calls`;
  process.env.LAB_CALLS = log;
  process.env.LAB_ENTER = lab.enter.map(quote).join(' ');
  process.env.PATH = `${fileURLToPath(new URL('shims', import.meta.url))}:${process.env.PATH}`;

  async function open(infraName, { settings = {}, declared = [], warnings = [] } = {}) {
    const { signal } = new AbortController();
    const operator = { warn: (message) => warnings.push(message) };
    const context = { infraName, accountName: 'container', settings: { engine, ...settings }, declared };
    const account = new Account(await container.open({ ...context, operator, signal }), signal);
    await account.refresh();
    return account;
  }

  function ssh(machine, command, flags = []) {
    const { host = machine.privateIp, port = 22 } = machine.endpoint ?? {};
    const options = ['BatchMode=yes', 'ConnectTimeout=10', 'StrictHostKeyChecking=no', 'UserKnownHostsFile=/dev/null'];
    const login = ['-i', lab.keyFile, '-p', String(port), '-l', machine.defaultUser];
    return lab.run('ssh', ['-F/dev/null', ...flags, ...options.map((o) => `-o${o}`), ...login, host, command]);
  }

  return {
    open,
    ssh,
    /** The output of a command, once the server lets the operator in. */
    async ask(machine, command) {
      await until(`SSH on ${machine.hostname}`, () => ssh(machine, 'true'));
      return (await ssh(machine, command)).stdout;
    },
    spec: (hostname, more = {}) => ({
      hostname,
      authorizedKeys: [lab.publicKey],
      clusterNames: [],
      capabilities: [],
      marks: {},
      ...more,
    }),
    engineCalls: () => readFileSync(log, 'utf8').trim().split('\n'),
  };
}
