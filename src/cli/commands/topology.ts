import { refusal } from '../../errors/problems.js';
import { applyInfra } from '../../operations/apply.js';
import { requireSettings } from '../../settings/locate.js';
import { Scaling } from '../../operations/scale.js';
import type { Handler } from '../call.js';

export const scale: Handler = async (call) => {
  const [topology = ''] = call.args;
  const { pool, replicas, infra } = call.flags;
  if (pool === undefined || replicas === undefined) {
    throw refusal('usage', 'topology scale needs --pool and --replicas', {
      hint: 'For example: provisioning topology scale blue --pool md-0 --replicas 3',
    });
  }
  const scaling = new Scaling(requireSettings(infra), { topology, pool, replicas });
  const run = await call.open('apply', { amend: (settings) => scaling.amend(settings) });
  scaling.prepare(run.infra);
  await call.watch(run);
  const onStart = (): void =>
    run.infra.isRehearsal ? run.events.warn('this is a rehearsal, so the settings are not edited') : scaling.commit();
  const options = { selectors: call.selectors(), onStart };
  call.report(await applyInfra(run, options, call.confirm, call.problems));
};
