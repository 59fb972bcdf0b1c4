import { pathToFileURL } from 'node:url';
import { execaNode } from 'execa';
import { expect, test } from 'vitest';
import { repository } from '../support/command.js';
import { testInfra } from '../support/infra.js';

const HOST = `
import v8 from 'node:v8';
import { syncBuiltinESMExports } from 'node:module';

const changes = [];
v8.setFlagsFromString = (flag) => changes.push(flag);
syncBuiltinESMExports();
for (const [name, method] of Object.entries(console)) {
  Object.defineProperty(console, name, { get: () => method, set: () => changes.push('console.' + name) });
}

const { validate } = await import('${pathToFileURL(`${repository}dist/index.js`)}');
const { errors } = await validate().catch((error) => error);
console.log(JSON.stringify({ changes, messages: errors.map(({ message }) => message) }));
`;

test("templates keep their memory limit, and leave the host program's flags and console alone", async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: ['app'] }] },
    'library/taskservs/app/default/install.sh': 'true',
    'library/taskservs/app/default/a.j2': '{{ ("a" * 1200000000) | length }}',
    'library/taskservs/app/default/b.j2': '{{ ("a" * 20000000) | length }} {{ vars.missing }}',
    'host.mjs': HOST,
  });
  const env = { PATH: process.env.PATH, HOME: infra.home };
  const { stdout, stderr } = await execaNode('host.mjs', { cwd: infra.folder, env, extendEnv: false });
  expect(stderr).toBe('');
  expect(JSON.parse(stdout)).toEqual({
    changes: [],
    messages: [expect.stringContaining('memory is over 1 GB'), 'vars.missing is undefined'],
  });
});
