import { Problems } from '../base/errors/problems.js';
import { formatBytes, LIMITS } from '../base/limits.js';
import { check, checkDeclared } from '../config/yaml/check.js';
import type { Validator } from '../config/yaml/schema.js';
import { childOf, isTree, originOf, positionOf, positionsOf, put, type Tree } from '../config/yaml/tree.js';
import { secretParts } from '../config/yaml/user-schema.js';
import { asText, Deferred, isResolved } from '../config/references/deferred.js';
import type { Infra, Install } from '../config/settings/infra.js';
import { reaches, variablesOf, withDefaults } from '../config/settings/variables.js';
import { usesAnsible } from './reads.js';
import type { Facts, Values } from './values.js';

export const environmentName = (prefix: string, key: string): string =>
  `${prefix}_${key.toUpperCase().replaceAll('-', '_')}`;

/** An install's variables, resolved as far as `facts` allow and checked against its manifest. */
export function resolveVariables(
  infra: Infra,
  install: Install,
  values: Values,
  facts: Facts,
  problems: Problems,
): Tree {
  const written = variablesOf(install);
  const schemas = install.package && infra.variableSchemas.get(install.package);
  let vars = written as Tree;
  if (written instanceof Deferred) {
    const whole = values.resolveOrNote(written, facts, problems) ?? written;
    if (!isTree(whole) && !(whole instanceof Deferred)) {
      problems.add('invalid_value', 'vars must be a map', { position: written.locate() });
    }
    const names = [...(schemas?.keys() ?? [])].filter((name) => reaches(install, name));
    const unknown = Object.fromEntries(names.map((name) => [name, written]));
    vars = isTree(whole) ? withDefaults(install, whole) : unknown;
  }
  const resolved: Tree = {};
  for (const [name, value] of Object.entries(vars)) {
    const known = vars === written ? values.resolveOrNote(value, facts, problems) : value;
    values.markSecret(secretParts(schemas?.get(name)?.schema, known));
    const origin = originOf(vars, name);
    put(resolved, name, known, origin && written instanceof Deferred ? { ...origin, style: 'data' } : origin);
  }
  if (schemas) checkAgainstManifest(install, resolved, schemas, problems);
  for (const [name, value] of Object.entries(resolved))
    resolved[name] = problems.attempt(() => values.withStandIns(value, facts)) ?? value;
  checkForEnvironment(resolved, problems);
  return resolved;
}

/** The variables that have a value, and are limited to other roles. A secret counts as a value without being read. */
export function withheldFrom(install: Install, values: Values, facts: Facts): string[] {
  const resolve = (value: unknown, known: Facts): unknown =>
    new Problems().attempt(() => values.resolve(value, known)) ?? value;
  const limited = Object.entries(install.package?.manifest.vars ?? {}).filter(([name]) => !reaches(install, name));
  const withValues = limited.filter(([name, schema]) => {
    const { vars } = install.entry;
    const given = childOf(vars instanceof Deferred ? resolve(vars, facts) : vars, name) ?? schema.default ?? '';
    return resolve(given, { lenient: true, withoutSecrets: true }) !== '';
  });
  return withValues.map(([name]) => name);
}

function checkAgainstManifest(install: Install, vars: Tree, schemas: Map<string, Validator>, problems: Problems): void {
  // A role's templates read many variables that it declares nowhere.
  if (!usesAnsible(install))
    checkDeclared(vars, { owner: install.packageName, kind: 'variable', names: [...schemas.keys()] }, problems);
  for (const [name, validator] of schemas) {
    if (!reaches(install, name)) continue;
    const value = childOf(vars, name);
    if ((value ?? null) === null && !('default' in validator.schema)) {
      problems.add('missing_variable', `${install.packageName} needs the variable "${name}"`, {
        position: install.locate(),
        related: positionsOf(install.package?.manifest.vars, name, 'key'),
        hint: validator.schema.description,
      });
    } else if (value !== null || validator.schema.default !== null) {
      vars[name] = check(validator, value, problems, {
        path: ['vars', name],
        locate: () => positionOf(vars, name),
      });
    }
    // An invalid value counts as unknown from here on, so that it causes no further errors.
    if (childOf(vars, name) === undefined) vars[name] = new Deferred([], () => undefined);
  }
}

export function checkForEnvironment(vars: Tree, problems: Problems): void {
  const names = new Map<string, string>();
  for (const [name, value] of Object.entries(vars)) {
    const variable = environmentName('VAR', name);
    const refuse = (reason: string, hint?: string): void =>
      problems.add('invalid_value', `vars.${name} ${reason}`, { position: positionOf(vars, name, 'key'), hint });
    if (!/^\w+$/.test(variable)) refuse('cannot be the name of an environment variable');
    if (names.has(variable)) refuse(`and vars.${names.get(variable)} would both be ${variable}`, 'Rename one.');
    names.set(variable, name);
    const text = isResolved(value) ? asText(value) : '';
    if (text.includes('\0')) refuse('holds a NUL character, which no environment variable can', 'Encode it as base64.');
    if (Buffer.byteLength(text) > LIMITS.variableBytes) {
      const limit = formatBytes(LIMITS.variableBytes);
      refuse(`is over ${limit}, the most that a script's environment takes`, 'Send it as a file.');
    }
  }
}
