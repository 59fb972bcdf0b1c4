import type { ClassFile } from '../../../schemas/source/class.js';
import { ProvisioningError, type Position } from '../../base/errors/error.js';
import { Problems } from '../../base/errors/problems.js';
import { LIMITS } from '../../base/limits.js';
import { check } from '../yaml/check.js';
import type { Validator } from '../yaml/schema.js';
import { merge, positionOf } from '../yaml/tree.js';
import type { SchemaCompiler } from '../yaml/user-schema.js';

export type PoolClass = ClassFile['pools'][string];

/** What a pool's class allows as its number of servers. */
export function replicasValidator(pool: PoolClass, compile: SchemaCompiler): Validator {
  const schema = merge({ minimum: 0, default: 1 }, pool.replicas, { type: 'integer' });
  return compile(schema, 'replicas', positionOf(pool, 'replicas'));
}

/** Throws unless the class allows this many. `position` is where the settings ask for it. */
export function checkReplicas(
  name: string,
  pool: PoolClass,
  written: unknown,
  position: Position | undefined,
  compile: SchemaCompiler,
): number {
  const problems = new Problems();
  const validator = replicasValidator(pool, compile);
  const replicas = check(validator, written ?? validator.schema.default, problems, {
    path: ['pools', name, 'replicas'],
    locate: () => position,
    seeAlso: positionOf(pool, 'replicas'),
  });
  problems.throwIfAny();
  if (typeof replicas !== 'number')
    throw new ProvisioningError('invalid_reference', 'replicas can refer only to a variable that is set', { position });
  if (replicas <= LIMITS.servers) return replicas;
  throw new ProvisioningError('over_limit', `an infra can have at most ${LIMITS.servers} servers`, { position });
}
