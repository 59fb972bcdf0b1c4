import { ProvisioningError, type Position } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import { formatPath } from '../config/yaml/tree.js';
import { Deferred, type Path, type Reference } from '../config/references/deferred.js';
import { isGroup, nameOf, resourcesIn, type Bundle, type Group, type Resource } from './bundle.js';

/** What a name such as `backend.credentials` stands for. Undefined inside a group that could not be read. */
export function findMember(group: Group, name: string, position: Position | undefined): Resource | Group | undefined {
  const [first = '', ...rest] = name.split('.');
  // Try the whole name first, because the objects of a file may have dots in their names.
  const whole = group.members.get(name);
  if (whole || group.unreadable) return whole;
  const outer = group.members.get(first);
  if (outer && isGroup(outer)) return findMember(outer, rest.join('.'), position);
  const below = resourcesIn(group).map(({ path }) => path.slice(group.path.length).join('.'));
  throw new ProvisioningError('unknown_resource', `there is no resource "${name}"${inside(group)}`, {
    position,
    hint: suggest(name, new Set([...group.members.keys(), ...below])),
  });
}

/** The resource that a `resources.…` reference points into, and the path inside its object. */
export function findField(root: Group, { path, locate }: Reference): { resource: Resource; field: Path } | undefined {
  let member: Resource | Group = root;
  let rest = path;
  while (isGroup(member)) {
    if (member.unreadable) return undefined;
    const [word, key, ...more] = rest;
    if (word !== 'resources' || key === undefined) {
      const start = formatPath(path.slice(0, path.length - rest.length));
      throw new ProvisioningError('invalid_reference', `${formatPath(path)} names no single resource`, {
        position: locate(),
        hint: `Write ${start && `${start}.`}resources.NAME.FIELD.`,
      });
    }
    const next: Resource | Group | undefined = member.members.get(String(key));
    if (!next) {
      throw new ProvisioningError('unknown_resource', `there is no resource "${key}"${inside(member)}`, {
        position: locate(),
        hint: suggest(String(key), member.members.keys()),
      });
    }
    member = next;
    rest = more;
  }
  return { resource: member, field: rest };
}

const inside = (group: Group): string => (group.path.length > 0 ? ` in ${nameOf(group)}` : '');

/**
 * The text of a key that must be known at once. An unknown input or variable is added to `bundle.unknown`, and gives
 * undefined. Any other reference throws.
 */
export function literalText(bundle: Bundle, value: unknown, what: string): string | undefined {
  if (!(value instanceof Deferred)) return typeof value === 'string' ? value : undefined;
  for (const path of value.paths) {
    const [root, name] = path;
    if (root !== 'env' && (root !== 'inputs' || bundle.secretInputs.has(String(name)))) {
      throw new ProvisioningError('invalid_reference', `${what} cannot come from ${formatPath(path)}`, {
        position: value.locate(),
        hint: 'It shapes the bundle, so it must be known before a secret is read or a cluster is asked.',
      });
    }
    bundle.unknown.push({ path, locate: value.locate });
  }
  return undefined;
}
