import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { describeWith } from '../support/programs.js';
import { freePort } from '../support/ports.js';
import { startSshd } from '../support/sshd.js';
import { behindRelay, knownName, run, serverPort, setUp, testSshd, TRANSPORTS } from './support.js';

const DEFAULT_LIMIT = 'MaxStartups 10:30:100';
const many = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(`web-${index}`)));

describeWith(['sshd', 'ssh'], 'bastions', () => {
  let gate, server;
  beforeAll(async () => {
    [gate, server] = await Promise.all([1, 2].map(() => startSshd({ options: [DEFAULT_LIMIT] })));
  });
  afterAll(() => Promise.all([gate.stop(), server.stop()]));

  test('40 servers share one connection to a bastion with default limits', async () => {
    const { relay, relayed } = await behindRelay(gate);
    const { connect, target, stored } = setUp();
    const results = await many(40, (name) =>
      run(connect(server, { name, bastion: target(relayed, { name: 'gate' }) }), `echo ${name}`),
    );
    expect(results.map(({ stdout }) => stdout)).toEqual(await many(40, (name) => `${name}\n`));
    expect(relay.connections).toBe(1);
    expect(stored()).toBe(`${knownName(relayed)} ${gate.hostKey}\n${knownName(server)} ${server.hostKey}\n`);
  });

  test('a server that turns handshakes away is tried again', async () => {
    const narrow = await testSshd({ options: ['MaxStartups 2'] });
    const { connect } = setUp();
    expect(await many(12, (name) => serverPort(connect(narrow, { name })))).toEqual(Array(12).fill(narrow.port));
  });

  describe.each(TRANSPORTS)('through %s', (transport) => {
    test('ProxyJump takes several hops, each with its own configuration', async () => {
      const [first, second] = await Promise.all([behindRelay(gate), behindRelay(gate)]);
      const config = [
        `Host web-1\nProxyJump first,ssh://${gate.user}@127.0.0.1:${second.relay.port}`,
        `Host first\nHostName 127.0.0.1\nPort ${first.relay.port}`,
        `Host *\nIdentityFile ${gate.keyFile}`,
      ];
      const { connect, stored } = setUp({ '.ssh/config': config.join('\n') });
      const connection = await connect(server, { transport });
      expect(await serverPort(connection)).toBe(server.port);
      expect(stored().match(/^\S+/gm)).toEqual([first.relayed, second.relayed, server].map(knownName));
      const channel = await connection.exec('cat');
      first.relay.cut();
      expect(await channel.exitStatus).toBeUndefined();
    });

    test('a bastion that dropped is opened again', async () => {
      const { relay, relayed } = await behindRelay(gate);
      const { connect, target } = setUp();
      const bastion = target(relayed, { name: 'gate', transport, hostKeys: { expected: [gate.hostKey] } });
      await connect(server, { bastion });
      relay.cut();
      expect(await many(3, (name) => serverPort(connect(server, { name, bastion })))).toEqual(
        Array(3).fill(server.port),
      );
      expect(relay.connections).toBe(2);
    });

    test('a failure names the bastion or the server, whichever is to blame', async () => {
      const { failure, target } = setUp();
      const through = (bastion, changes) =>
        failure(server, { transport, bastion: target(bastion, { name: 'gate' }), ...changes });
      expect(await through({ ...gate, keyFile: server.keyFile })).toMatchObject({
        code: 'ssh_login_refused',
        message: expect.stringMatching(/^The bastion of web-1 failed\. gate \(.*refused the login/),
      });
      expect(await through(gate, { keyFile: gate.keyFile })).toMatchObject({
        code: 'ssh_login_refused',
        message: expect.stringMatching(/^web-1 \(.*, through gate\) refused the login/),
      });
      expect(await through(gate, { port: await freePort() })).toMatchObject({
        code: 'ssh_unreachable',
        transient: true,
        message: expect.stringMatching(/gate.*Connection refused/),
      });
      const closed = await testSshd({ options: ['AllowTcpForwarding no'] });
      expect(await through(closed)).toMatchObject({ code: 'ssh_channel_refused', transient: false });
    });
  });

  test('a jump host that leads through itself is an error', async () => {
    const error = await setUp({ '.ssh/config': 'Host *\nProxyJump gate' }).failure(server);
    expect(error).toMatchObject({ code: 'ssh_config_invalid', hint: expect.stringContaining('Host * !gate') });
  });

  test("a ProxyCommand goes through the system's ssh", async () => {
    const jump = `ssh -F /dev/null -o UserKnownHostsFile=%d/hosts -i ${gate.keyFile} -p ${gate.port} -W %h:%p 127.0.0.1`;
    const { relay, relayed } = await behindRelay(gate);
    const command = `sh -c 'exec ${jump.replace('%d', '"$HOME"').replace(String(gate.port), relay.port)}'`;
    const files = {
      '.ssh/config': `Host web-1\nProxyCommand ${command}`,
      hosts: `${knownName(relayed)} ${gate.hostKey}`,
    };
    const { connect, failure, stored } = setUp(files);
    expect(await serverPort(connect(server))).toBe(server.port);
    expect(relay.connections).toBeGreaterThan(0);
    expect(stored()).toBe(`${knownName(server)} ${server.hostKey}\n`);
    expect((await failure(server, { transport: 'ssh2' })).code).toBe('ssh_config_invalid');
  });
});
