import { pathToFileURL } from 'node:url';
import { execaNode } from 'execa';
import { expect, test } from 'vitest';
import { repository } from '../support/command.js';
import { testInfra } from '../support/infra.js';

// A program of its own, since the fault to guard against ends the process.
const HOST = `
import { apply } from '${pathToFileURL(`${repository}dist/index.js`)}';
const mistake = new Error('a mistake in the callback');
const onProgress = ({ type }) => {
  if (type === process.argv[2]) throw mistake;
};
await apply({ onProgress }).catch((error) => console.log(error === mistake ? 'caught' : error));
`;

test.each(['progress', 'output', 'result'])(
  'an onProgress that throws at a %s event rejects the call',
  async (type) => {
    const infra = testInfra({
      'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: ['app'] }] },
      'library/taskservs/app/default/install.sh': 'echo started | tee -a ~/trace; sleep 0.5; echo ended >>~/trace',
      'host.mjs': HOST,
    });
    const env = { PATH: process.env.PATH, HOME: infra.home };
    const { all } = await execaNode('host.mjs', [type], { cwd: infra.folder, env, extendEnv: false, all: true });
    expect(all).toBe('caught');

    // No script was cut off or run twice, and no lock was left.
    await infra.apply();
    expect(infra.readOn('a', 'trace')).toBe('started\nended\n');
  },
);
