import validRange from 'semver/ranges/valid.js';
import validVersion from 'semver/functions/valid.js';
import type { Problems } from '../../base/errors/problems.js';
import { childOf, positionOf } from '../yaml/tree.js';

/** Returns the `version` of a manifest or a class if it is valid, and otherwise reports it. */
export function checkVersion(container: unknown, problems: Problems): string | undefined {
  const version = childOf(container, 'version');
  if (typeof version !== 'string') return undefined;
  if (validVersion(version)) return version;
  problems.add('invalid_value', `"${version}" is not a semantic version`, {
    position: positionOf(container, 'version'),
    hint: 'Write all three parts, such as 1.2.0.',
  });
  return undefined;
}

/** Returns the version range at `container[key]` if it is valid, and otherwise reports it. */
export function checkRange(container: unknown, key: string, problems: Problems): string | undefined {
  const range = childOf(container, key);
  if (typeof range !== 'string') return undefined;
  if (validRange(range) !== null) return range;
  const hint = 'Examples: 1.2.3, ^1.2.0, ">=1.0.0 <3".';
  problems.add('invalid_value', `"${range}" is not a version range`, { position: positionOf(container, key), hint });
  return undefined;
}
