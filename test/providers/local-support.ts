import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import ssh2 from 'ssh2';
import { expect, onTestFinished } from 'vitest';
import localProvider from '../../providers/local/index.js';
import { testFolder } from '../support/folders.js';

export const specOf = (hostname, marks = {}) => ({
  hostname,
  marks,
  authorizedKeys: [],
  clusterNames: [],
  capabilities: [],
});

export const eventually = (read) => expect.poll(read, { timeout: 60_000, interval: 25 });

/** The provider for the infra in `folder`. Its servers are deleted when the test ends. */
export function openLocal(folder = testFolder(), infraName = 'shop') {
  const workPath = join(folder, '.provisioning');
  const provider = localProvider.open({
    infraName,
    accountName: 'local',
    workPath,
    workFolder: () => (mkdirSync(workPath, { recursive: true }), workPath),
    signal: new AbortController().signal,
  });
  onTestFinished(async () => {
    for (const machine of await provider.list()) await provider.delete(machine);
  });
  const find = async (hostname = 'web') => (await provider.list()).find((machine) => machine.hostname === hostname);
  const create = async (hostname = 'web') => (await provider.create(specOf(hostname)), find(hostname));
  return { provider, folder, find, create, path: (...parts) => join(workPath, 'local', ...parts) };
}

export function connect({ endpoint, hostKeys }, options = {}) {
  const client = new ssh2.Client();
  onTestFinished(() => void client.destroy());
  return new Promise((resolve, reject) => {
    client.on('error', reject).on('ready', () => resolve(client));
    client.connect({
      host: endpoint.host,
      port: endpoint.port,
      username: endpoint.user,
      privateKey: readFileSync(endpoint.keyFile),
      hostVerifier: (key) => hostKeys[0] === `ssh-ed25519 ${key.toString('base64')}`,
      readyTimeout: 0,
      ...options,
    });
  });
}

export const channelOf = (client, command, options = {}) =>
  new Promise((resolve, reject) =>
    client.exec(command, options, (error, channel) => (error ? reject(error) : resolve(channel))),
  );

/** Standard output of a command, through ssh2. */
export async function outputOf(machine, command) {
  const client = await connect(machine);
  const channel = await channelOf(client, command);
  const output = Buffer.concat(await channel.toArray());
  client.end();
  return output.toString().trim();
}

/** The system's client, with a strict check of the host key. */
export function systemSsh({ endpoint, hostKeys }, args, options = {}) {
  const knownHosts = join(testFolder({ known_hosts: `local ${hostKeys[0]}\n` }), 'known_hosts');
  const settings = [
    'BatchMode=yes',
    'IdentitiesOnly=yes',
    'IdentityAgent=none',
    'StrictHostKeyChecking=yes',
    'LogLevel=error',
  ];
  settings.push('HostKeyAlias=local', `UserKnownHostsFile=${knownHosts}`);
  const login = ['-i', endpoint.keyFile, '-p', String(endpoint.port), '-l', endpoint.user, endpoint.host];
  return execa('ssh', ['-F', '/dev/null', ...settings.flatMap((setting) => ['-o', setting]), ...login, ...args], {
    reject: false,
    ...(options.input === undefined && { stdin: 'ignore' }),
    ...options,
  });
}

export async function isAlive(pid) {
  const { stdout } = await execa('ps', ['-o', 'stat=', '-p', String(pid)], { reject: false });
  return /^\s*[^Z\s]/.test(stdout);
}
