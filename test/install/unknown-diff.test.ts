import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

test('a diff shows no placeholder that looks like a real value', async () => {
  const output = (key) => `\${{ servers.a.taskservs.db.outputs.${key} }}`;
  const vars = { port: output('port'), tls: output('tls'), peers: output('peers'), name: 'shop' };
  const infra = testInfra({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: ['db', { name: 'app', vars }] }] },
    'library/taskservs/db/default/install.sh': 'true',
    'library/taskservs/app/package.yaml': {
      vars: { port: { type: 'integer' }, tls: { type: 'boolean' }, peers: { type: 'array' }, name: { type: 'string' } },
    },
    'library/taskservs/app/default/install.sh': 'true',
    'library/taskservs/app/default/env.j2':
      'NAME={{ vars.name }}\nPORT={{ vars.port }}\nTLS={{ vars.tls }}\nIP={{ server.ip_addresses.priv }}\nLO=127.0.0.1\n',
    'library/taskservs/app/default/list.j2': 'peers:{% for peer in vars.peers %} {{ peer }}{% endfor %}\n',
    'library/taskservs/app/default/mode.j2': '{{ "https" if vars.tls else "http" }}\n',
    'library/taskservs/app/default/next.j2': '{{ vars.port + 1 }}\n',
  });
  const { diff } = (await infra.ok('plan --diff')).step['taskserv/app/a'];
  expect(diff).toContain('+NAME=shop\n+PORT=(not known yet)\n+TLS=(not known yet)\n+IP=(not known yet)\n+LO=127.0.0.1');
  for (const name of ['list', 'mode', 'next']) expect(diff).toContain(`+++ library/${name}\n(not known yet)`);
});
