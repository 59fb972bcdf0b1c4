import Type, { type Static } from 'typebox';
import { formatDuration } from '../../src/base/text/duration.js';
import { RETRY_DEFAULTS } from '../../src/base/retry-defaults.js';
import {
  closed,
  countOrPercentage,
  duration,
  flag,
  format,
  inputs,
  mapOf,
  matching,
  name,
  oneOf,
  optional,
  outputs,
  text,
  texts,
  variables,
} from './definitions.js';

const SHARE = '([1-9]\\d*|([1-9]\\d?|100)%)';

const key = matching('^[A-Za-z0-9][\\w-]{0,39}$', 'up to 40 letters, digits, dashes or underscores', 'An operation');

const onFailure = oneOf(
  ['stop', 'continue', 'rollback'],
  'After a failure: start nothing more (the default), go on with what does not need it, or undo what finished',
);

const retry = closed(
  {
    attempts: Type.Integer({
      minimum: 1,
      maximum: 1000,
      description: 'How often it runs at most, with the first time',
    }),
    ...optional({
      delay: duration(`The pause before the second attempt. Default: ${formatDuration(RETRY_DEFAULTS.delayMs)}`),
      backoff: Type.Number({
        minimum: 1,
        description: `Each pause is this many times the one before. Default: ${RETRY_DEFAULTS.backoff}`,
      }),
      max_delay: duration(
        `The longest pause. Default: ${formatDuration(RETRY_DEFAULTS.maxDelayMs)}, or \`delay\` if that is longer`,
      ),
    }),
  },
  'Tries a failed operation again',
);

const work = optional({
  run: Type.Unsafe<string | string[]>({
    type: ['string', 'array'],
    items: { type: 'string' },
    description: "One of the tool's own commands, as a line or as a list of words. No shell reads it",
  }),
  script: text('A script for the selected servers'),
  local: text("A script for the operator's machine, run in the infra's folder"),
  vars: variables('Reach a script and the `health` command as VAR_<KEY>'),
  servers: texts('Hostnames or globs. Default: all'),
  labels: mapOf(Type.String(), 'Only servers with all these labels'),
  timeout: duration('How long each attempt may take. Default: no limit'),
  retry,
  batch: Type.Unsafe<string | number | (string | number)[]>({
    type: ['string', 'integer', 'array'],
    minimum: 1,
    minItems: 1,
    items: countOrPercentage('The size of a batch'),
    pattern: `^${SHARE}( *, *${SHARE})*$`,
    patternErrorMessage: 'a count, a percentage, or a list such as [1, 10%, 50%]',
    description: 'How many servers go at once. The last size of a list repeats. Default: all',
  }),
  pause: duration('The wait between batches'),
  max_failures: Type.Unsafe<string | number>({
    type: ['string', 'integer'],
    minimum: 0,
    pattern: '^(\\d+|(\\d\\d?|100)%)$',
    patternErrorMessage: 'a count or a percentage, such as 2 or 25%',
    description: 'How many servers may fail without failing the operation. Default: 0',
  }),
  health: closed(
    {
      command: text("A shell command that must exit with 0. It has the operation's `vars`"),
      ...optional({
        timeout: duration('How long it may take to pass. Default: 60s'),
        interval: duration('The pause between attempts. Default: 1s'),
      }),
    },
    'A check that each server must pass after its batch',
  ),
  skip_health: flag("True leaves out the installed packages' health checks after each batch"),
});

const rollback = closed(work, 'What undoes the operation: one of `run`, `script` or `local`');

const operation = closed(
  {
    ...work,
    ...optional({
      workflow: name('Another workflow, whose operations become part of this one'),
      with: variables('Its inputs'),
      description: text('One line'),
      needs: texts('Operations that must succeed first. NAME.INNER is one inside a nested workflow'),
      outputs: outputs('What the script writes to $PROVISIONING_OUTPUT'),
      on_failure: onFailure,
      rollback,
      rollback_if_failed: flag('True runs its `rollback` also when it has failed itself, whatever `on_failure` says'),
    }),
  },
  'One of `run`, `script`, `local` or `workflow`',
);

export const workflow = Type.Object(
  {
    operations: mapOf(operation, 'What it does. Each starts as soon as its needs are met', key),
    ...optional({
      format,
      description: text('One line'),
      inputs,
      parallel_limit: Type.Integer({ minimum: 1, description: 'How many of its operations run at once. Default: all' }),
      timeout: duration('How long all of it may take. Default: no limit'),
      retry,
      on_failure: onFailure,
    }),
  },
  { additionalProperties: false, patternProperties: { '^x-': {} }, description: 'A graph of operations' },
);

export type WorkflowFile = Static<typeof workflow>;
export type OperationSettings = Static<typeof operation>;
export type WorkSettings = Static<typeof rollback>;
export type OnFailure = Static<typeof onFailure>;
