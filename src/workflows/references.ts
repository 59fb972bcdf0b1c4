// What the names and `operations.…` references in a workflow point to.
import { ProvisioningError, type Position } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import type { Reference } from '../config/references/deferred.js';
import { formatPath } from '../config/yaml/tree.js';
import { isScope, nameOf, type Operation, type Scope } from './workflow.js';

interface OutputTarget {
  operation: Operation;
  /** Undefined if the reference names no server. */
  hostname: string | undefined;
  key: string;
}

/** The one output of a `run`: the text of its result. */
export const RESULT_OUTPUT = 'stdout';

/** What a name under `needs` stands for, such as `deploy.migrate`. Undefined for one that was left out for a mistake. */
export function findMember(scope: Scope, name: string, position: Position | undefined): Operation | Scope | undefined {
  let member: Operation | Scope = scope;
  for (const key of name.split('.')) {
    const holder: Scope | undefined = isScope(member) ? member : undefined;
    if (holder?.broken.has(key)) return undefined;
    const next: Operation | Scope | undefined = holder?.members.get(key);
    if (!next) {
      const hint = suggest(key, holder?.members.keys() ?? []);
      throw new ProvisioningError('unknown_step', `there is no operation "${name}"`, { position, hint });
    }
    member = next;
  }
  return member;
}

/** What a reference that starts with `operations` names. Throws where it can never have a value. */
export function outputTarget(root: Scope, { path, locate }: Reference): OutputTarget {
  const invalid = (reason: string, hint?: string): ProvisioningError =>
    new ProvisioningError('invalid_reference', `${formatPath(path)}: ${reason}`, { position: locate(), hint });
  let rest = path.map(String);
  let member: Operation | Scope = root;
  while (isScope(member)) {
    const [word, name = ''] = rest;
    if (word !== 'operations')
      throw invalid(`${member.label} has no outputs of its own`, 'Write operations.NAME.operations.INNER.outputs.KEY.');
    const found: Operation | Scope | undefined = member.members.get(name);
    if (!found) throw invalid(`${member.label} has no operation "${name}"`, suggest(name, member.members.keys()));
    member = found;
    rest = rest.slice(2);
  }
  let hostname: string | undefined;
  if (rest[0] === 'servers' && member.kind === 'script') {
    hostname = rest[1];
    rest = rest.slice(2);
  }
  const [word, key] = rest;
  if (word !== 'outputs' || key === undefined || rest.length > 2)
    throw invalid('this is not an output', 'Write operations.NAME.outputs.KEY.');
  const declared = member.kind === 'run' ? [RESULT_OUTPUT] : member.outputs && Object.keys(member.outputs);
  if (declared && !declared.includes(key))
    throw invalid(`${nameOf(member)} has no output "${key}"`, suggest(key, declared));
  return { operation: member, hostname, key };
}

export const isToOperation = ({ path }: Reference): boolean => path[0] === 'operations';

export const isToInfra = ({ path }: Reference): boolean => path[0] !== 'operations' && path[0] !== 'inputs';
