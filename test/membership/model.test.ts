// Random histories of a cluster of three. The file `id` on each server is the truth about which cluster it holds.
import { cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { removeFolder } from '../support/folders.js';
import { seeded } from '../support/fuzz.js';
import { ring } from './ring.js';

const HOSTS = ['n1', 'n2', 'n3'];
const RECORDS = '.local/state/provisioning/members';

const WEIGHTS = {
  apply: 5,
  install: 3,
  fail: 2,
  heal: 2,
  stop: 2,
  maintain: 3,
  return: 3,
  save: 2,
  restore: 2,
  bootstrap: 3,
  unconfirmedBootstrap: 1,
  rejoin: 1,
  replace: 1,
};
const action = fc.oneof(...Object.entries(WEIGHTS).map(([name, weight]) => ({ arbitrary: fc.constant(name), weight })));
const move = fc.tuple(action, fc.constantFrom(...HOSTS));
// Half of the histories begin with a founder that fails, which is where second starts come from.
const history = fc.tuple(fc.boolean(), fc.array(move, { minLength: 22, maxLength: 22 }));

function world() {
  const infra = ring(3);
  const idOn = (host) => infra.readOn(host, 'id');
  const setMaintenance = (host, maintenance) =>
    infra.edit(({ servers }) => (servers[HOSTS.indexOf(host)].maintenance = maintenance));
  const copyOf = (host) => join(infra.home, `copy-${host}`);
  const savedIds = new Map();
  let wasForced = false;

  /** Runs a command, and checks that it started a cluster, or moved a server, only if it was allowed to. */
  async function command(words, { mayStart = false, mayMove = [], deletes = undefined } = {}) {
    const before = HOSTS.map((host) => (host === deletes ? undefined : idOn(host)));
    const { errors = [] } = await infra.unplanned(words);
    const context = `${words}: ${errors.map(({ message }) => message).join('; ')}`;
    expect(
      errors.map(({ code }) => code),
      context,
    ).not.toContain('internal_error');
    const founders = infra.news(/^bootstrap/).map((line) => line.split(' ')[1]);
    expect(founders.length, context).toBeLessThan(2);
    if (founders.length > 0 && !mayStart) expect(before.filter(Boolean), context).toEqual([]);
    for (const [index, host] of HOSTS.entries()) {
      if (before[index] && !mayMove.includes(host)) expect(idOn(host), `${host} after ${context}`).toBe(before[index]);
    }
    return errors;
  }

  const moves = {
    apply: () => command('apply --yes'),
    install: (host) => command(`cluster install --yes --server ${host}`),
    fail: (host) => writeFileSync(infra.flag(`fail-${host}`), ''),
    heal: () => HOSTS.forEach((host) => rmSync(infra.flag(`fail-${host}`), { force: true })),
    stop: (host) => command(`server stop ${host}`),
    maintain: (host) => setMaintenance(host, true),
    return: (host) => setMaintenance(host, false),
    save(host) {
      removeFolder(copyOf(host));
      if (existsSync(infra.on(host, RECORDS))) cpSync(infra.on(host, RECORDS), copyOf(host), { recursive: true });
      savedIds.set(host, idOn(host));
    },
    restore(host) {
      if (!savedIds.has(host) || !existsSync(infra.on(host))) return;
      removeFolder(infra.on(host, RECORDS));
      if (existsSync(copyOf(host))) cpSync(copyOf(host), infra.on(host, RECORDS), { recursive: true });
      // With one cluster, the data stays. With several, records that lie about it would fool anyone, so it goes back too.
      if (!wasForced && idOn(host)) return;
      rmSync(infra.on(host, 'id'), { force: true });
      if (savedIds.get(host)) writeFileSync(infra.on(host, 'id'), savedIds.get(host));
    },
    bootstrap(host) {
      wasForced = true;
      return command(`apply --bootstrap ${host} --force --yes`, { mayStart: true, mayMove: HOSTS });
    },
    async unconfirmedBootstrap(host) {
      // The flag is the operator's word against data that has no record, and --force confirms the founder's own move.
      const unrecorded = HOSTS.filter(
        (each) => !infra.readOn(each, `${RECORDS}/${each}/cluster.ring/record`)?.includes('"ran:'),
      );
      wasForced = true;
      await command(`apply --bootstrap ${host} --force`, { mayStart: true, mayMove: [host, ...unrecorded] });
    },
    rejoin: (host) => command(`apply --rejoin ${host} --yes`, { mayMove: [host] }),
    async replace(host) {
      await command(`server replace ${host} --yes`, { deletes: host });
      savedIds.delete(host);
    },
  };
  return { infra, moves, idOn };
}

test('no history starts a second cluster or moves a member unasked, and one command ends any of them', async () => {
  const property = fc.asyncProperty(history, async ([founderFails, steps]) => {
    const { infra, moves, idOn } = world();
    if (founderFails) moves.fail('n1');
    await moves.apply();
    for (const [name, host] of steps) await moves[name](host);

    moves.heal();
    HOSTS.forEach(moves.return);
    await infra.ok('server create');
    expect(await moves.bootstrap('n1')).toEqual([]);
    expect(HOSTS.map(idOn)).toEqual(HOSTS.map(() => expect.stringMatching(/^id-/)));
    expect(new Set(HOSTS.map(idOn)).size).toBe(1);
    await infra.ok('plan --exit-code');
    await infra.ok('server delete --all --yes');
  });
  await fc.assert(property, { ...seeded(4), endOnFailure: true });
}, 3_600_000);
