import { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { list } from '../base/text/words.js';
import type { Unknown } from '../commands/validate.js';
import { Deferred, type Reference } from '../config/references/deferred.js';
import { fingerprintOf } from '../config/yaml/fingerprint.js';
import { formatPath, type Tree } from '../config/yaml/tree.js';
import { loadSchemaCompiler } from '../config/yaml/user-schema.js';
import { orderByNeeds } from '../engine/graph/order.js';
import { fixedUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import type { Workspace } from '../hosts/workspace.js';
import { checkBatches, parseCommand, type NestedCommand } from './command.js';
import { workflowNames } from './files.js';
import { WorkflowFlattener } from './flatten.js';
import { checkSelection } from './footprint.js';
import { isToInfra, isToOperation, outputTarget } from './references.js';
import {
  linksOf,
  nameOf,
  operationsIn,
  referencesOf,
  worksOf,
  type Operation,
  type Scope,
  type Work,
  type Workflow,
} from './workflow.js';
import { INFRA_ROOTS } from '../config/settings/target.js';

const ROOTS = ['inputs', 'operations', ...INFRA_ROOTS];

/** Reads a workflow and checks all that needs no network. In an offline check, a missing input is only unknown. */
export async function loadWorkflow(
  workspace: Workspace,
  name: string,
  given: Tree,
  problems: Problems,
): Promise<Workflow | undefined> {
  const flattener = new WorkflowFlattener(workspace, await loadSchemaCompiler(), problems);
  const { sources } = flattener;
  const use = { chain: [name], path: [], outer: [], given, allowMissing: workspace.values.offline };
  const root = problems.attempt(() => flattener.flatten(use));
  if (!root) return undefined;

  const operations = operationsIn(root);
  // If an operation was left out, a reference to it is no second mistake.
  for (const operation of operations) addReferenced(root, operation, flattener.isWhole ? problems : new Problems());
  const works = operations.flatMap(worksOf);
  await checkInfraReferences(workspace, works.flatMap(referencesOf).filter(isToInfra), problems);
  const commands = new Map<Work, NestedCommand | undefined>();
  for (const work of works.filter(({ words }) => words.length > 0)) {
    const command = problems.attempt(() => parseCommand(work.words, work.position));
    if (command) checkBatches(work, command, problems);
    commands.set(work, command);
  }
  // Skip this check if a command edits the settings, since later operations may name servers that it adds.
  if (![...commands.values()].some((command) => command?.spec.editsSettings))
    for (const work of works) checkSelection(workspace.infra, work, commands.get(work), problems);

  const digest = fingerprintOf([...sources].map(([each, { text }]) => [each, text]));
  const schemas = Object.entries(sources.get(name)?.content.inputs ?? {});
  const secretInputs = schemas.flatMap(([input, { secret }]) => (secret === true ? [input] : []));
  return { name, digest, root, secretInputs, operations: inOrder(operations, problems) };
}

/** For `validate`. Returns the values that are not at hand. */
export async function checkWorkflows(workspace: Workspace, problems: Problems): Promise<Unknown[]> {
  const unknown: Unknown[] = [];
  // One that is inherited is checked when it is called, since it may be meant for another infra.
  for (const name of workflowNames([workspace.infra.folder])) {
    const workflow = await loadWorkflow(workspace, name, {}, problems);
    for (const work of workflow?.operations.flatMap(worksOf) ?? []) unknown.push([work.id, unknownIn(work)]);
  }
  return unknown;
}

/** The units that `--check` and `graph` list. They do no work. */
export function listedUnits({ operations }: Workflow): Unit[] {
  return operations.map((operation) => {
    const unknown = unknownIn(operation);
    const reason = unknown.length > 0 ? `not checked: what depends on ${list(unknown, 3)}` : undefined;
    return fixedUnit(linksOf(operation), { action: 'unknown', status: 'planned', reason });
  });
}

function unknownIn(work: Work): string[] {
  return [...new Set(referencesOf(work).map(({ path }) => formatPath(path)))];
}

/** Makes an operation wait for those whose outputs it uses. Its rollback's count too, so that they exist by then. */
function addReferenced(root: Scope, operation: Operation, problems: Problems): void {
  for (const work of worksOf(operation)) {
    for (const reference of referencesOf(work).filter(isToOperation)) {
      const source = problems.attempt(() => outputTarget(root, reference))?.operation;
      if (source && (source !== operation || work === operation)) operation.needs.add(source);
    }
  }
}

async function checkInfraReferences({ values }: Workspace, references: Reference[], problems: Problems): Promise<void> {
  const known = references.filter(({ path }) => ROOTS.includes(String(path[0])));
  for (const { path, locate } of references.filter((each) => !known.includes(each))) {
    problems.add('invalid_reference', `${formatPath(path)}: unknown name "${path[0]}"`, {
      position: locate(),
      hint: suggest(String(path[0]), ROOTS),
    });
  }
  const deferred = known.map(({ path, locate }) => new Deferred([path], locate));
  await values.unlock(deferred);
  for (const each of deferred) problems.attempt(() => values.resolve(each, { lenient: values.offline }));
}

function inOrder(operations: Operation[], problems: Problems): Operation[] {
  const ordering = orderByNeeds(operations, ({ needs }) => needs);
  if ('order' in ordering) return ordering.order;
  const [position, ...related] = ordering.cycle.slice(0, -1).flatMap((each) => each.position ?? []);
  problems.add('cycle', `these operations wait for each other: ${ordering.cycle.map(nameOf).join(' → ')}`, {
    position,
    related,
    hint: 'Each arrow is a `needs` or a reference.',
  });
  return operations;
}
