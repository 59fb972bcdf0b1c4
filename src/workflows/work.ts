import { workflow as validator } from '#workflow-validator';
import type { OperationSettings, WorkSettings } from '../../schemas/source/workflow.js';
import type { Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { list } from '../base/text/words.js';
import { Deferred, substitute, type Lookup } from '../config/references/deferred.js';
import { check } from '../config/yaml/check.js';
import { childOf, isTree, mapChildren, positionOf, valueAt, type Tree } from '../config/yaml/tree.js';
import { checkForEnvironment } from '../render/variables.js';
import { splitWords } from './command.js';
import type { Word, Work } from './workflow.js';

type Kind = Work['kind'] | 'workflow';

const KINDS: Kind[] = ['run', 'script', 'local', 'workflow'];
const BETWEEN_BATCHES = ['pause', 'health', 'skip_health'];
const SETTINGS = ['vars', 'servers', 'labels', 'timeout', 'retry', 'batch', 'max_failures', ...BETWEEN_BATCHES];

/** The keys that only some kinds take. */
const TAKEN_BY: Record<string, Kind[]> = {
  ...Object.fromEntries(['batch', 'max_failures', ...BETWEEN_BATCHES].map((key) => [key, ['script', 'run']])),
  servers: ['script'],
  labels: ['script'],
  vars: ['script', 'local'],
  outputs: ['script', 'local'],
  rollback: ['run', 'script', 'local'],
  rollback_if_failed: ['run', 'script', 'local'],
  with: ['workflow'],
};

/** Finds the kind of an operation or a rollback, and reports the keys that this kind does not take. */
export function kindOf(
  written: OperationSettings,
  label: string,
  position: Position | undefined,
  problems: Problems,
): Kind | undefined {
  const [kind, second] = KINDS.filter((each) => childOf(written, each) !== undefined);
  if (!kind || second) {
    problems.add('invalid_value', `${label} needs exactly one of ${list(KINDS, 5, 'or')}`, {
      position: second ? positionOf(written, second, 'key') : position,
    });
    return undefined;
  }
  for (const key of Object.keys(written)) {
    const position = positionOf(written, key, 'key');
    const kinds = TAKEN_BY[key] ?? KINDS;
    const isForHealth = key === 'vars' && kind === 'run' && written.health !== undefined;
    if (!kinds.includes(kind) && !isForHealth) {
      const hint = kind === 'run' ? 'A command takes flags, such as --server and --label.' : undefined;
      problems.add('invalid_value', `"${key}" goes with ${list(kinds, 5, 'or')}, not with ${kind}`, { position, hint });
    } else if (BETWEEN_BATCHES.includes(key) && written.batch === undefined) {
      problems.add('invalid_value', `"${key}" needs "batch"`, { position });
    } else if (key === 'rollback_if_failed' && written.rollback === undefined) {
      problems.add('invalid_value', `"${key}" needs "rollback"`, { position });
    }
  }
  return kind;
}

/** The command or script, and the settings, with the references that `lookup` answers filled in. */
export function readWork(
  written: WorkSettings,
  kind: Work['kind'],
  path: string[],
  lookup: Lookup,
  problems: Problems,
): Pick<Work, 'path' | 'kind' | 'text' | 'words' | 'settings' | 'position'> {
  const position = positionOf(written, kind);
  const text: unknown = kind === 'run' ? '' : written[kind];
  for (const each of [text, childOf(written.health, 'command')]) {
    if (!(each instanceof Deferred) || each.paths.length === 0) continue;
    problems.add('invalid_reference', 'a script cannot hold a reference, since the shell would run its value', {
      position: each.locate(),
      hint: 'Put the reference under `vars`, as NAME, and write "$VAR_NAME" here. $${{ is a literal ${{.',
    });
  }
  const words = kind === 'run' ? (problems.attempt(() => splitWords(written.run, position)) ?? []) : [];
  if (kind === 'run' && String(written.run).trim() === '' && !((written.run as unknown) instanceof Deferred))
    problems.add('invalid_command', 'the command is empty', { position });
  const settings = pick(written, SETTINGS);
  return {
    path,
    kind,
    position,
    text: typeof text === 'string' ? text : '',
    words: substitute(words, lookup) as Word[],
    settings: checkSettings(substitute(settings, lookup), path, problems),
  };
}

/** A copy with only these keys. It keeps their positions in the file. */
export const pick = (settings: object, keys: string[]): Tree =>
  mapChildren(settings, (value, key) => (keys.includes(String(key)) ? value : undefined)) as Tree;

/** Checks some keys of an operation against the schema again, since it let their references pass the first time. */
export function checkOperation(settings: unknown, path: string[], problems: Problems): OperationSettings {
  const key = path.at(-1) ?? '';
  return valueAt(check(validator, { operations: { [key]: settings } }, problems), 'operations', key) ?? {};
}

/** Checks settings whose references have been filled in. */
export function checkSettings(settings: unknown, path: string[], problems: Problems): WorkSettings {
  const checked = checkOperation(settings, path, problems);
  if (isTree(checked.vars)) checkForEnvironment(checked.vars, problems);
  // Refuse a selector that came out empty, since it would select every server.
  for (const selector of (['servers', 'labels'] as const).filter((each) => childOf(settings, each) !== undefined)) {
    if (Object.keys(checked[selector] ?? {}).length > 0) continue;
    problems.add('no_match', `"${selector}" selects nothing`, {
      position: positionOf(settings, selector),
      hint: 'Leave it out to select every server.',
    });
  }
  return checked;
}
