import { createServer } from 'node:http';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { testInfra } from '../support/infra.js';

const prefix = ['sh', '-c', 'ulimit -v 8000000; exec "$@"', 'sh'];
const onLinux = test.skipIf(process.platform !== 'linux');

/** The command must name the limit, and its hint must hold the cure. Returns the result of following the hint. */
async function runAsHinted(infra, command) {
  const { errors } = await infra.json(command, { prefix });
  expect(errors).toMatchObject([{ code: 'system_error', message: expect.stringContaining('ulimit -v') }]);
  const [, options] = /NODE_OPTIONS=([\w-]+)/.exec(errors[0].hint);
  return infra.json(command, { prefix, env: { NODE_OPTIONS: options } });
}

onLinux('templates need no more address space than the rest', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: ['app'] }] },
    'library/taskservs/app/default/install.sh': 'true',
    'library/taskservs/app/default/config.j2': '{{ 1 + 1 }}',
  });
  await infra.ok('validate', { prefix });
});

onLinux("a limit on address space that is too low for a cloud's API is named", async () => {
  const api = createServer((_, response) => response.writeHead(401).end('{}')).listen(0, '127.0.0.1');
  onTestFinished(() => void api.close());
  await once(api, 'listening');
  const infra = testInfra({
    'settings.yaml': {
      name: 'shop',
      providers: { hetzner: { token: 'not-a-token', endpoint: `http://127.0.0.1:${api.address().port}` } },
      servers: [{ hostname: 'a', provider: 'hetzner', plan: 'cx23', zone: 'fsn1', image: 'debian-12' }],
    },
  });
  expect((await runAsHinted(infra, 'server list')).all).toContain('401');
});
