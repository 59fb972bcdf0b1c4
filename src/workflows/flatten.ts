import { workflow as validator } from '#workflow-validator';
import type { OnFailure, OperationSettings, WorkflowFile, WorkSettings } from '../../schemas/source/workflow.js';
import { ProvisioningError, type Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { LIMITS } from '../base/limits.js';
import { durationOr } from '../base/text/duration.js';
import { Deferred, isResolved, referencesIn, substitute, type Lookup } from '../config/references/deferred.js';
import { bindInputs } from '../config/references/inputs.js';
import { check } from '../config/yaml/check.js';
import { fromEnvironment } from '../config/yaml/file.js';
import {
  childOf,
  entriesOf,
  formatPath,
  isTree,
  mapChildren,
  merge,
  positionOf,
  type Tree,
} from '../config/yaml/tree.js';
import type { SchemaCompiler } from '../config/yaml/user-schema.js';
import { Limit } from '../engine/graph/limit.js';
import type { Workspace } from '../hosts/workspace.js';
import { readWorkflow, type WorkflowSource } from './files.js';
import { findMember } from './references.js';
import { checkOperation, kindOf, pick, readWork } from './work.js';
import { operationsIn, type Operation, type Scope, type Work } from './workflow.js';

/** A use of a workflow, and what its operations inherit. */
interface WorkflowUse {
  /** The workflows that lead to it, itself last. */
  chain: string[];
  path: string[];
  outer: Scope[];
  given: Tree;
  /** True leaves a missing input unknown. */
  allowMissing: boolean;
  position?: Position;
  settings?: Pick<OperationSettings, 'retry' | 'timeout' | 'on_failure'>;
}

/** An operation or a nested workflow, with its `needs` as written. */
interface Member {
  value: Operation | Scope;
  needs: string[] | undefined;
}

/** Makes a lookup that adds to `lateInputs` each input that it meets whose value is known only during the run. */
type LookupMaker = (lateInputs: Work['lateInputs']) => Lookup;

/** The keys of an operation that shape the graph, and so must be known when the workflow is read. */
const EARLY_KEYS = ['needs', 'workflow', 'on_failure', 'rollback_if_failed', 'outputs'];

/** Reads a workflow and those that it calls into one tree of operations. */
export class WorkflowFlattener {
  /** The files that were read, by the workflow's name. */
  readonly sources = new Map<string, WorkflowSource>();
  /** False if an operation was left out for a mistake. */
  isWhole = true;
  private size = 0;

  constructor(
    private readonly workspace: Workspace,
    private readonly compile: SchemaCompiler,
    private readonly problems: Problems,
  ) {}

  flatten(use: WorkflowUse): Scope {
    const { problems } = this;
    const name = use.chain.at(-1) ?? '';
    if (use.chain.indexOf(name) < use.chain.length - 1)
      throw new ProvisioningError('cycle', `these workflows call each other: ${use.chain.join(' → ')}`, use);
    const before = problems.size;
    const source =
      this.sources.get(name) ?? readWorkflow(this.workspace.infra.searchFolders, name, problems, use.position);
    this.sources.set(name, source);
    const { content, start } = source;
    const { operations = {} } = content;
    if (entriesOf(operations).length === 0 && problems.size === before)
      problems.add('invalid_value', `the workflow ${name} has no operations`, { position: start });

    const lookupFor = this.lookupIn(use, content);
    const head = mapChildren(content, (value, key) => (key === 'inputs' ? undefined : value)) as Tree;
    if ('operations' in head) head.operations = {};
    const own = this.early<Partial<WorkflowFile>>(check(validator, substitute(head, lookupFor([])), problems) ?? {});
    const scope: Scope = {
      members: new Map(),
      broken: new Set(),
      label: `the workflow ${name}`,
      limit: new Limit(own.parallel_limit ?? Infinity),
      timeoutMs: Math.min(...[own.timeout, use.settings?.timeout].map((each) => durationOr(each, 0) || Infinity)),
    };
    const inherited = {
      retry: own.retry ?? use.settings?.retry,
      on_failure: use.settings ? use.settings.on_failure : own.on_failure,
    };
    const members: Member[] = [];
    for (const [key, written] of entriesOf(operations) as [string, OperationSettings][]) {
      const position = positionOf(operations, key, 'key');
      this.size++;
      if (this.size > LIMITS.workflowOperations)
        throw new ProvisioningError('over_limit', `a workflow holds over ${LIMITS.workflowOperations} operations`);
      const inner = { ...use, path: [...use.path, key], outer: [...use.outer, scope], position, settings: inherited };
      const member = problems.attempt(() => this.member(written, inner, lookupFor));
      if (member) {
        scope.members.set(key, member.value);
        members.push(member);
      } else {
        scope.broken.add(key);
        this.isWhole = false;
      }
    }
    for (const member of members) this.addNeeds(scope, member);
    return scope;
  }

  /** Makes each operation of the member wait for each operation that its `needs` names. */
  private addNeeds(scope: Scope, { value, needs = [] }: Member): void {
    for (const [index, name] of needs.entries()) {
      const found = this.problems.attempt(() => findMember(scope, name, positionOf(needs, index)));
      const needed = found ? operationsIn(found) : [];
      for (const operation of operationsIn(value)) {
        for (const each of needed) operation.needs.add(each);
      }
    }
  }

  private member(written: OperationSettings, use: WorkflowUse, lookupFor: LookupMaker): Member | undefined {
    const kind = kindOf(written, `the operation ${use.path.at(-1)}`, use.position, this.problems);
    if (!kind) return undefined;
    const earlyKeys = kind === 'workflow' ? [...EARLY_KEYS, 'retry', 'timeout'] : EARLY_KEYS;
    const filled = substitute(pick(written, earlyKeys), lookupFor([]));
    const early = this.early<OperationSettings>(checkOperation(filled, use.path, this.problems));
    const onFailure = early.on_failure ?? use.settings?.on_failure;
    if (kind !== 'workflow') {
      const operation = this.operation(written, kind, use, lookupFor, onFailure ?? 'stop');
      const rollbackIfFailed = early.rollback_if_failed ?? false;
      return { value: { ...operation, outputs: early.outputs, rollbackIfFailed }, needs: early.needs };
    }
    if (early.workflow === undefined) return undefined;
    const given = substitute(written.with ?? {}, lookupFor([]));
    const position = positionOf(written, 'workflow');
    if (!isTree(given)) throw new ProvisioningError('invalid_value', '"with" must be written as a map', { position });
    const settings = { retry: early.retry ?? use.settings?.retry, timeout: early.timeout, on_failure: onFailure };
    const chain = [...use.chain, early.workflow];
    const value = this.flatten({ ...use, chain, given, allowMissing: false, position, settings });
    return { value, needs: early.needs };
  }

  private operation(
    written: OperationSettings,
    kind: Work['kind'],
    use: WorkflowUse,
    lookupFor: LookupMaker,
    onFailure: OnFailure,
  ): Omit<Operation, 'rollbackIfFailed'> {
    const { problems } = this;
    const workOf = (prefix: string, settings: WorkSettings, ownKind: Work['kind']): Work => {
      const lateInputs: Work['lateInputs'] = [];
      const work = readWork(settings, ownKind, use.path, lookupFor(lateInputs), problems);
      return { ...work, id: [prefix, use.chain[0], ...use.path].join('/'), lateInputs, outputs: undefined };
    };
    const retry = use.settings?.retry && { retry: use.settings.retry };
    const undo = written.rollback;
    const undoKind = undo && kindOf(undo, 'a rollback', positionOf(written, 'rollback', 'key'), problems);
    const takesVars = undoKind !== 'run' || undo?.health !== undefined;
    const vars = takesVars ? pick(written, ['vars']) : undefined;
    return {
      ...workOf('workflow', written.retry ? written : merge(retry, written), kind),
      scopes: use.outer,
      needs: new Set(),
      onFailure,
      rollback: undoKind && undoKind !== 'workflow' ? workOf('rollback', merge(vars, undo), undoKind) : undefined,
    };
  }

  /** Reports references in the keys that shape the graph. A key that depends on a missing input is only left out. */
  private early<Settings>(settings: unknown): Settings {
    for (const { path, locate } of referencesIn(settings).filter((each) => each.path[0] !== 'inputs')) {
      this.problems.add('invalid_reference', `${formatPath(path)} is not known when the workflow is read`, {
        position: locate(),
        hint: 'This key takes only inputs, and variables that are set.',
      });
    }
    return mapChildren(settings, (value) => (isResolved(value) ? value : undefined)) as Settings;
  }

  /** Resolves inputs and variables, and makes references to operations start at the outermost workflow. */
  private lookupIn(use: WorkflowUse, content: Partial<WorkflowFile>): LookupMaker {
    const { workspace, compile, problems } = this;
    const schemas = substitute(content.inputs ?? {}, fromEnvironment) as Record<string, Tree>;
    const request = {
      ...use,
      position: use.position,
      owner: `the workflow ${use.chain.at(-1)}`,
      hide: (_: string, value: unknown) => value,
      mask: (secret: string) => workspace.values.markSecret(secret),
    };
    const inputs = bindInputs({ inputs: schemas }, request, compile, problems);
    return (lateInputs) => (reference) => {
      const { path, locate } = reference;
      const [root, name = '', ...rest] = path;
      if (root === 'operations') return new Deferred([[...use.path.flatMap((key) => [root, key]), ...path]], locate);
      if (root !== 'inputs') return fromEnvironment(reference);
      const input = childOf(inputs, name);
      const value = rest.reduce<unknown>((each, key) => (isMissingInput(each) ? each : childOf(each, key)), input);
      if (value === undefined) {
        const hint = input === undefined ? suggest(String(name), Object.keys(inputs)) : undefined;
        problems.add('invalid_reference', `there is no ${formatPath(path)}`, { position: locate(), hint });
      } else if (referencesIn(input).some((each) => each.path[0] !== 'inputs')) {
        const late = compile(schemas[name], `inputs.${name}`, undefined);
        lateInputs.push({ name: String(name), value: input, validator: late });
      }
      return value;
    };
  }
}

const isMissingInput = (value: unknown): boolean => value instanceof Deferred && value.paths[0]?.[0] === 'inputs';
