// Load balancers at Hetzner's simulator and records in a real knot, through the built command.
import { once } from 'node:events';
import { appendFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { removeFolder } from '../support/folders.js';
import { startSimulator } from '../providers/contract/world.js';
import { startGuests } from '../providers/simulators/guests.js';
import { HetznerSimulator } from '../providers/simulators/hetzner.js';
import { linesOf, testInfra } from '../support/infra.js';
import { knotNeeds, startKnot } from '../support/knot.js';
import { describeWith } from '../support/programs.js';

const PACKAGE = {
  'library/taskservs/site/package.yaml': {
    disruptive: true,
    vars: { note: { type: 'string', default: '' } },
    health: [{ command: '[ ! -e "$HOME/sick-$PROVISIONING_HOSTNAME" ]', timeout: '1s' }],
  },
  'library/taskservs/site/default/install.sh':
    'echo "install $PROVISIONING_HOSTNAME $VAR_NOTE" | xargs >>"$HOME/story"',
};
const FRONT = { targets: { servers: ['web-*'] }, services: [{ port: 443, target_port: 8443 }], drain_timeout: 0 };

async function shop({ servers, balancers, records }, zoneLines = []) {
  const [sim, knot] = await Promise.all([
    startSimulator(HetznerSimulator),
    startKnot({ records: { 'example.com': zoneLines } }),
  ]);
  onTestFinished(() => knot.stop());
  const sshd = await startGuests(sim);
  const { key, ...ns } = knot.settings();
  const settings = {
    name: 'shop',
    providers: {
      hetzner: { network: { range: '10.0.0.0/24' } },
      ns: { ...ns, key: { ...key, secret: '${{ env.TSIG }}' } },
    },
    defaults_servers: {
      ...{ provider: 'hetzner', ...HetznerSimulator.sample, sudo: false, state_dir: join(sshd.home, 'state') },
      ssh: { user: sshd.user, port: sshd.port, key: sshd.keyFile },
    },
    servers,
    load_balancers: balancers,
    dns: { 'example.com': { provider: 'ns', records } },
  };
  const infra = testInfra(
    { ...PACKAGE, 'settings.yaml': settings },
    { env: { ...sim.environment('token-1'), TSIG: key.secret } },
  );
  const story = join(sshd.home, 'story');
  const nameOf = (id) => sim.state.servers.find((server) => server.id === Number(id))?.name;
  sim.intercept = async ({ method, path, body, isCreate }) => {
    // The guests share one home folder, and a new server has no records.
    if (isCreate) removeFolder(join(sshd.home, 'state/shop', body.name));
    const [, verb] = /(add|remove)_target$/.exec(path) ?? [];
    if (verb) appendFileSync(story, `${verb} ${nameOf(body.server.id)}\n`);
    const [, kind, id] = (method === 'DELETE' && /\/(servers|load_balancers)\/(\d+)$/.exec(path)) || [];
    if (!kind) return;
    const { name, public_net } = sim.find(kind, id);
    const isInDns = (await knot.dump()).some((line) => line.endsWith(` ${public_net.ipv4.ip}`));
    appendFileSync(
      story,
      `delete ${kind === 'servers' ? name : 'the balancer'}${isInDns ? ', which is in DNS' : ''}\n`,
    );
  };
  return Object.assign(infra, {
    ...{ sim, knot, secret: key.secret },
    /** What has happened since the last call. */
    story() {
      const lines = linesOf(story);
      writeFileSync(story, '');
      return lines;
    },
    sick: (hostname) => join(sshd.home, `sick-${hostname}`),
    balancer: () => sim.state.load_balancers[0],
    targets: () =>
      infra
        .balancer()
        .targets.map(({ server }) => nameOf(server.id))
        .sort(),
    addresses: (...hostnames) =>
      sim.state.servers
        .filter(({ name }) => hostnames.includes(name))
        .map(({ public_net }) => public_net.ipv4.ip)
        .sort(),
  });
}

const site = (note) => ({ taskservs: [{ name: 'site', vars: { note } }] });

describeWith(['sshd', ...knotNeeds], 'load balancers and DNS', () => {
  test('a server gets traffic only while it is healthy, and one at a time is out', async () => {
    const servers = {
      'web-1': site('${{ load_balancers.front.endpoints.443 }}'),
      'web-2': site('${{ dns["example.com"].shop.fqdn }}'),
    };
    const records = [{ name: 'shop', load_balancer: 'front', ttl: 1 }];
    const infra = await shop({ servers, balancers: { front: FRONT }, records });
    const first = await infra.apply();
    const address = infra.balancer().public_net.ipv4.ip;
    expect(first.plan.step['load_balancer/front'].reason).toMatch(/^new; [\d.]+ EUR a month$/);
    expect(first.all).not.toContain(infra.secret);
    expect(await infra.knot.lookUp('shop.example.com')).toEqual([address]);
    const story = infra.story();
    expect(story.filter((line) => line.includes('web-1'))).toEqual([`install web-1 ${address}:443`, 'add web-1']);
    expect(story.filter((line) => line.includes('web-2'))).toEqual(['install web-2 shop.example.com', 'add web-2']);
    expect((await infra.run('output load_balancers.front.address')).stdout).toBe(address);
    removeFolder(join(infra.folder, '.provisioning'));
    await infra.ok('status --exit-code');

    infra.edit((settings) => (settings.servers = { 'web-1': site('two'), 'web-2': site('two') }));
    await infra.apply();
    const turn = (hostname, note) => [`remove ${hostname}`, `install ${hostname} ${note}`, `add ${hostname}`];
    expect([
      [...turn('web-1', 'two'), ...turn('web-2', 'two')],
      [...turn('web-2', 'two'), ...turn('web-1', 'two')],
    ]).toContainEqual(infra.story());

    // A server that does not come back stays out, and the other is not touched, in that run or the next.
    infra.edit((settings) => (settings.servers['web-1'] = site('three')));
    writeFileSync(infra.sick('web-1'), '');
    expect((await infra.json('apply')).exitCode).toBe(1);
    expect(infra.targets()).toEqual(['web-2']);
    expect((await infra.json('server restart web-2')).errors).toMatchObject([
      { code: 'too_many_unavailable', message: expect.stringContaining('web-1 gets no traffic') },
    ]);
    rmSync(infra.sick('web-1'));
    await infra.apply();
    expect(infra.targets()).toEqual(['web-1', 'web-2']);

    infra.story();
    await infra.ok('server stop web-1');
    expect(infra.targets()).toEqual(['web-2']);
    await infra.ok('server start web-1');
    await infra.ok('server replace web-2 --yes');
    expect(infra.story()).toEqual([
      'remove web-1',
      'add web-1',
      'remove web-2',
      'delete web-2',
      'install web-2 two',
      'add web-2',
    ]);

    // New servers serve before an old one goes.
    infra.edit((settings) => Object.assign(settings.servers, { 'web-2': { state: 'absent' }, 'web-3': site('new') }));
    await infra.apply();
    expect(infra.story()).toEqual(['install web-3 new', 'add web-3', 'remove web-2', 'delete web-2']);

    await infra.ok('destroy --yes');
    expect(infra.story().sort()).toEqual(['delete the balancer', 'delete web-1', 'delete web-3']);
    expect([await infra.sim.leftovers(), await infra.knot.dump()]).toEqual([[], ['example.com. 300 NS ns.invalid.']]);
  });

  test('a balancer is corrected, asks before it gets a new address, can be protected, and is pruned after its name', async () => {
    const records = [{ name: '@', load_balancer: 'front', ttl: 1 }];
    const infra = await shop({
      servers: { 'web-1': {}, spare: {} },
      balancers: { front: { ...FRONT, protect: true } },
      records,
    });
    await infra.apply();
    const spare = infra.sim.state.servers.find(({ name }) => name === 'spare');
    infra
      .balancer()
      .targets.push({ type: 'server', server: { id: spare.id }, use_private_ip: true, health_status: [] });
    infra.balancer().services[0].destination_port = 9;
    expect((await infra.apply()).changed).toEqual(['load_balancer/front']);
    expect([infra.targets(), infra.balancer().services[0].destination_port]).toEqual([['web-1'], 8443]);

    infra.balancer().targets[0].health_status[0].status = 'unhealthy';
    expect((await infra.json('status')).errors).toMatchObject([
      { step: 'load_balancer/front', message: 'its checks fail on web-1' },
    ]);

    const before = infra.balancer().public_net.ipv4.ip;
    infra.edit((settings) => (settings.load_balancers.front = { ...FRONT, zone: 'nbg1' }));
    for (const command of ['apply --yes', 'destroy --yes'])
      expect((await infra.json(command)).errors).toMatchObject([{ code: 'protected' }]);
    infra.edit((settings) => (settings.load_balancers.front.protect = false));
    expect((await infra.json('apply')).all).toContain('replace the load balancer front, which gives it a new address');
    expect(infra.balancer().public_net.ipv4.ip).toBe(before);
    await infra.apply();
    expect(infra.balancer().public_net.ipv4.ip).not.toBe(before);
    expect([infra.targets(), await infra.knot.lookUp('example.com')]).toEqual([
      ['web-1'],
      [infra.balancer().public_net.ipv4.ip],
    ]);

    infra.edit((settings) => {
      delete settings.load_balancers;
      settings.dns['example.com'].records = [{ name: '@', servers: ['web-1'], ttl: 1 }];
    });
    expect((await infra.ok('plan')).step['load_balancer/front']).toMatchObject({ action: 'delete', status: 'skipped' });
    await infra.apply('--prune');
    expect([infra.balancer(), await infra.knot.lookUp('example.com')]).toEqual([undefined, infra.addresses('web-1')]);
    expect(infra.story().filter((line) => line.startsWith('delete'))).toEqual([
      'delete the balancer',
      'delete the balancer',
    ]);
  });

  test('records follow their servers, and leave the records of others alone', async () => {
    const records = [
      { name: 'Läden', servers: ['web-*'], ttl: 1 },
      { name: 'six', servers: ['web-1'], type: 'AAAA', ttl: 1 },
      { name: '@', type: 'TXT', values: ['v=spf1 -all', `"é${'x'.repeat(600)}`] },
      { name: 'www', type: 'A', values: ['${{ servers.web-1.private_ip }}'] },
    ];
    const theirs = ['@ TXT "verification"', 'mail A 192.0.2.25'];
    const infra = await shop({ servers: { 'web-1': site('one') }, records }, theirs);
    const shown = () => infra.knot.lookUp('xn--lden-loa.example.com');
    expect((await infra.json('apply')).errors).toMatchObject([
      { code: 'record_owned', line: expect.any(Number), hint: expect.stringContaining('adopt: true') },
    ]);
    expect(infra.sim.state.servers).toEqual([]);
    infra.edit(({ dns }) => (dns['example.com'].records[2].adopt = true));
    await infra.apply();
    expect(await infra.knot.lookUp('example.com', 'TXT')).toEqual([
      expect.stringMatching(/^"\\"\\195\\169x+" "x+" "x+"$/),
      '"v=spf1 -all"',
    ]);
    expect(await infra.knot.lookUp('six.example.com', 'AAAA')).toEqual([expect.stringMatching(/^2001:db8:.*1$/)]);
    expect(await shown()).toEqual(infra.addresses('web-1'));

    // A new server is left out while it is unhealthy.
    writeFileSync(infra.sick('web-2'), '');
    infra.edit(({ servers }) => (servers['web-2'] = site('one')));
    expect((await infra.json('apply')).exitCode).toBe(1);
    expect(await shown()).toEqual(infra.addresses('web-1'));
    rmSync(infra.sick('web-2'));
    await infra.knot.edit('example.com', { name: 'www', type: 'A', texts: ['192.0.2.66'] });
    expect((await infra.apply()).changed).toEqual(['taskserv/site/web-2', 'traffic/web-2', 'dns/www.example.com/A']);
    await infra.ok('server replace web-2 --yes');
    expect(await shown()).toEqual(infra.addresses('web-1', 'web-2'));

    // Once a record has left the settings, it stays until it is pruned, but for an address that is given up.
    infra.edit(({ dns, servers }) => {
      dns['example.com'].records = [];
      servers['web-2'].state = 'absent';
    });
    await infra.apply();
    expect(await shown()).toEqual(infra.addresses('web-1'));
    await infra.apply('--prune');
    expect(await infra.knot.dump()).toEqual(['example.com. 300 NS ns.invalid.', 'mail.example.com. 300 A 192.0.2.25']);
    expect(infra.story().filter((line) => line.startsWith('delete'))).toEqual(['delete web-2', 'delete web-2']);
  });

  test('a failure on the way costs no traffic', async () => {
    const records = [
      { name: 'shop', load_balancer: 'front', ttl: 1 },
      { name: 'all', servers: ['web-*'], ttl: 1 },
    ];
    const infra = await shop({
      servers: { 'web-1': site('one'), 'web-2': site('one') },
      balancers: { front: FRONT },
      records,
    });
    await infra.apply();
    const front = infra.balancer();

    // A killed run has left a server out. It is back before the other's turn, and a new one holds no batch up.
    front.targets.splice(0);
    await infra.apply('--server web-2');
    infra.story();
    infra.edit((settings) => (settings.servers = { 'web-1': site('two'), 'web-2': site('two'), 'web-3': site('two') }));
    await infra.apply('--batch 1');
    const story = infra.story();
    expect(story.indexOf('add web-1')).toBeLessThan(story.indexOf('remove web-2'));

    // A server has vanished, and a stranger may have its address.
    infra.sim.state.servers.pop();
    front.targets = front.targets.filter(({ server }) => infra.sim.state.servers.some(({ id }) => id === server.id));
    await infra.apply('--server web-3');
    expect(await infra.knot.lookUp('all.example.com')).toEqual(infra.addresses('web-1', 'web-2', 'web-3'));

    // A balancer stays while its successor cannot be made.
    const settings = infra.read('settings.yaml');
    infra.write({ 'settings.yaml': settings.replaceAll('front', 'edge') });
    infra.sim.balancing.quota = 1;
    expect((await infra.json('apply --prune --yes')).errors).toMatchObject([{ code: 'quota_exceeded' }]);
    expect([infra.balancer(), await infra.knot.lookUp('shop.example.com')]).toEqual([
      front,
      [front.public_net.ipv4.ip],
    ]);

    // With DNS refusing the key, a server can be restarted and cannot be replaced. It keeps its traffic.
    infra.write({ 'settings.yaml': settings });
    const env = { TSIG: btoa('another key') };
    await infra.ok('server restart web-1', { env });
    expect((await infra.unplanned('server replace web-2 --yes', { env })).errors).toMatchObject([
      { code: 'provider_denied' },
    ]);
    expect([infra.targets(), infra.story().filter((line) => line.startsWith('delete'))]).toEqual([
      ['web-1', 'web-2', 'web-3'],
      [],
    ]);
  });

  test('a rehearsal gets a balancer that works, and writes to no cloud and no zone', async () => {
    const app = createServer((socket) => socket.on('error', () => undefined).end('hello')).listen(0, '127.0.0.1');
    onTestFinished(() => void app.close());
    await once(app, 'listening');
    const front = { ...FRONT, plan: 'lb21', services: [{ port: 443, target_port: app.address().port }] };
    const infra = await shop({
      servers: { 'web-1': {} },
      balancers: { front },
      records: [{ name: 'shop', load_balancer: 'front' }],
    });
    infra.edit(({ defaults_servers: defaults }) => ['ssh', 'state_dir'].forEach((key) => delete defaults[key]));
    await infra.apply('--provider local');
    const [host, port] = (await infra.run('output load_balancers.front.endpoints.443 --provider local')).stdout.split(
      ':',
    );
    expect(await text(connect(Number(port), host))).toBe('hello');
    await infra.ok('destroy --yes --provider local');
    await expect(text(connect(Number(port), host))).rejects.toThrow('ECONNREFUSED');
    expect([infra.sim.requests, await infra.knot.dump()]).toEqual([[], ['example.com. 300 NS ns.invalid.']]);
  });
});
