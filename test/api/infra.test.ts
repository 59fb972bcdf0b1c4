import { expect, onTestFinished, test, vi } from 'vitest';
import { apply, destroy, plan, Refusal, validate } from '../../dist/index.js';
import { testInfra, waitUntil } from '../support/infra.js';

const withScript = (script, entry = {}) =>
  testInfra({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: [{ name: 'app', ...entry }] }] },
    'library/taskservs/app/package.yaml': { vars: { token: { type: 'string', secret: true, default: 'hunter2-two' } } },
    'library/taskservs/app/default/install.sh': script,
  });

const statuses = ({ steps }) => steps.map(({ id, status }) => `${id} ${status}`);

test('an infra is validated, planned, applied and destroyed, and a removal needs confirm', async () => {
  const infra = withScript('touch ~/done');
  const options = { infra: infra.folder };
  expect(await validate(options)).toEqual({ servers: 1, installs: 1, unknown: [] });
  const planned = await plan(options);
  expect(statuses(planned)).toEqual(['server/a planned', 'taskserv/app/a planned']);
  for (const misused of [
    () => plan({ ...options, expectPlan: 'x' }),
    () => apply({ ...options, check: true, expectPlan: 'x' }),
  ])
    await expect(misused()).rejects.toMatchObject({ errors: [{ code: 'usage' }] });
  expect(statuses(await apply({ ...options, expectPlan: planned.digest }))).toEqual([
    'server/a changed',
    'taskserv/app/a changed',
  ]);
  await infra.ok('plan --exit-code');

  await expect(destroy(options)).rejects.toMatchObject({ errors: [{ code: 'needs_confirmation' }] });
  await expect(destroy({ ...options, confirm: () => false })).rejects.toMatchObject({ errors: [{ code: 'declined' }] });
  expect(infra.readOn('a', 'done')).toBe('');
  expect((await destroy({ ...options, confirm: (losses) => losses.length > 0 })).ok).toBe(true);
  expect(infra.readOn('a', 'done')).toBeUndefined();
});

test('mistakes come as one refusal, with their positions', async () => {
  const refusal = await apply({ infra: withScript('true', { profil: 'x', retries: -1 }).folder }).catch(
    (error) => error,
  );
  expect(refusal).toBeInstanceOf(Refusal);
  expect(refusal.errors.map(({ position }) => position.line)).toEqual([6, 7]);
});

test('wrong options, and a selector that names nothing, are refused', async () => {
  const { folder } = withScript('true');
  const wrong = { mode: 'libary', servers: [], labels: {}, parallel: 0, chek: true, check: 'yes' };
  for (const [name, value] of [...Object.entries(wrong), ['servers', 'a']]) {
    await expect(destroy({ infra: folder, [name]: value })).rejects.toMatchObject({
      errors: [{ code: 'usage', message: expect.stringContaining(name) }],
    });
  }
});

test('PROVISIONING_PROVIDER holds, as for the command', async () => {
  vi.stubEnv('PROVISIONING_PROVIDER', 'nosuch');
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(validate({ infra: withScript('true').folder })).rejects.toThrow('nosuch');
});

test('a failed step is in the report, and secrets are masked there and in the progress', async () => {
  const printed = [];
  const { ok, steps } = await apply({
    infra: withScript('echo "token $VAR_TOKEN"; exit 3').folder,
    onProgress: (event) => event.type === 'output' && printed.push(event.bytes),
  });
  expect([ok, steps[1].error.code, steps[1].error.details]).toEqual([false, 'script_failed', ['token ***']]);
  expect(Buffer.concat(printed).toString()).toBe('token ***\n');
});

test('a signal stops the script, and frees the lock', async () => {
  const infra = withScript('[ -e ~/started ] && exit; touch ~/started; sleep 600');
  const stop = new AbortController();
  const applying = apply({ infra: infra.folder, signal: stop.signal });
  await waitUntil(() => infra.readOn('a', 'started') === '');
  stop.abort(new Error('enough'));
  await expect(applying).rejects.toThrow('enough');
  await infra.ok('apply');
});
