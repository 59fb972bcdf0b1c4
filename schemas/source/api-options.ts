import Type from 'typebox';
import { closed, flag, installMode, oneOf, optional, text } from './definitions.js';

/** The options of the library's functions that are plain data. src/api/types.ts describes them. */
export const apiOptions = closed(
  optional({
    infra: text('--infra'),
    // An empty selector would mean all servers, which a list that came out empty by mistake must not.
    servers: Type.Array(Type.String(), { minItems: 1 }),
    labels: Type.Object({}, { minProperties: 1 }),
    provider: text('--provider'),
    iptype: oneOf(['public', 'private'], '--iptype'),
    parallel: Type.Integer({ minimum: 1 }),
    lockTimeoutMs: Type.Number({ minimum: 0 }),
    deleteVolumes: flag('--delete-volumes'),
    check: flag('--check'),
    mode: installMode,
    force: flag('--force'),
    prune: flag('--prune'),
    diff: flag('--diff'),
    verify: flag('--verify'),
    skipDrain: flag('--skip-drain'),
    expectPlan: text('--expect-plan'),
  }),
  "The library's options",
);
