import { settings as settingsValidator } from '#validators';
import type { Problems } from '../../base/errors/problems.js';
import { check } from '../yaml/check.js';
import { childSchema, type Validator } from '../yaml/schema.js';
import type { Key, Tree } from '../yaml/tree.js';
import type { Reference } from '../references/deferred.js';
import { dropEarlyReferences } from '../settings/read.js';

export interface Findings {
  problems: Problems;
  unset: Reference[];
}

/** The settings' own validator, for one entry of a section. */
function entryValidator(section: 'servers' | 'clusters' | 'load_balancers', key: Key): Validator {
  const validate: Validator['validate'] = (value) => {
    const isValid = settingsValidator.validate({ [section]: typeof key === 'number' ? [value] : { [key]: value } });
    validate.errors = settingsValidator.validate.errors?.map((error) => ({
      ...error,
      instancePath: error.instancePath.slice(`/${section}/${key}`.length),
    }));
    return isValid;
  };
  return { schema: childSchema(childSchema(settingsValidator.schema, section), key) ?? {}, validate };
}

const VALIDATORS = {
  server: entryValidator('servers', 0),
  cluster: entryValidator('clusters', 'any'),
  load_balancer: entryValidator('load_balancers', 'any'),
};

/** Puts what a class made through the checks that written settings get, and returns what is sound of it. */
export function conformed(kind: keyof typeof VALIDATORS, entry: Tree, { problems, unset }: Findings): Tree {
  const checked = check(VALIDATORS[kind], entry, problems, { path: [kind] }) ?? {};
  // Pass a path of two keys, since `dropEarlyReferences` expects an entry of the settings at that depth.
  return dropEarlyReferences(checked, ['class', kind], problems, unset) as Tree;
}
