import { workflow as validator } from '#workflow-validator';
import type { OnFailure, OperationSettings, WorkflowFile, WorkSettings } from '../../schemas/source/workflow.js';
import { ProvisioningError, type Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { LIMITS } from '../base/limits.js';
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
  valueAt,
  type Tree,
} from '../config/yaml/tree.js';
import type { SchemaCompiler } from '../config/yaml/user-schema.js';
import { Deferred, isResolved, referencesIn, substitute, type Lookup } from '../config/references/deferred.js';
import { bindInputs } from '../config/references/inputs.js';
import { durationOr } from '../base/text/duration.js';
import type { WorkflowSource } from './files.js';
import { kindOf, readWork } from './work.js';
import type { Operation, Scope, Work } from './workflow.js';

export interface FlattenContext {
  read(name: string, namedAt: Position | undefined): WorkflowSource;
  compile: SchemaCompiler;
  mask(secret: string): void;
}

/** A use of a workflow, and what its operations inherit. */
export interface WorkflowUse {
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

/** An entry of `needs`, to be looked up once everything is there. */
interface WrittenNeed {
  member: Operation | Scope;
  scope: Scope;
  name: string;
  position: Position | undefined;
}

/** Reads a workflow and those that it calls into one tree of operations. */
export class WorkflowFlattener {
  readonly needs: WrittenNeed[] = [];
  /** Members that are there, but have a mistake. What names them is not another. */
  readonly broken = new Map<Scope, Set<string>>();
  private size = 0;

  constructor(
    private readonly surroundings: FlattenContext,
    private readonly problems: Problems,
  ) {}

  flatten(use: WorkflowUse): Scope {
    const { problems } = this;
    const name = use.chain.at(-1) ?? '';
    if (use.chain.indexOf(name) < use.chain.length - 1)
      throw new ProvisioningError('cycle', `these workflows call each other: ${use.chain.join(' → ')}`, use);
    const before = problems.size;
    const { content, start } = this.surroundings.read(name, use.position);
    const { operations = {} } = content;
    if (entriesOf(operations).length === 0 && problems.size === before)
      problems.add('invalid_value', `the workflow ${name} has no operations`, { position: start });

    const lookupFor = this.lookupIn(use, content);
    const head = mapChildren(content, (value, key) =>
      key === 'inputs' ? undefined : key === 'operations' ? {} : value,
    );
    const own = this.early<Partial<WorkflowFile>>(check(validator, substitute(head, lookupFor([])), problems) ?? {});
    const timeouts = [own.timeout, use.settings?.timeout].map((each) => durationOr(each, 0) || Infinity);
    const scope: Scope = {
      members: new Map(),
      label: `the workflow ${name}`,
      parallelLimit: own.parallel_limit,
      timeoutMs: Number.isFinite(Math.min(...timeouts)) ? Math.min(...timeouts) : undefined,
    };
    const inherited = {
      retry: own.retry ?? use.settings?.retry,
      on_failure: use.settings ? use.settings.on_failure : own.on_failure,
    };
    this.broken.set(scope, new Set());
    for (const [key, written] of entriesOf(operations) as [string, OperationSettings][]) {
      const position = positionOf(operations, key, 'key');
      if (++this.size > LIMITS.workflowOperations)
        throw new ProvisioningError('over_limit', `a workflow holds over ${LIMITS.workflowOperations} operations`);
      const place = { ...use, path: [...use.path, key], outer: [...use.outer, scope], position, settings: inherited };
      const member = problems.attempt(() => this.member(written, place, lookupFor, scope));
      if (member) scope.members.set(key, member);
      else this.broken.get(scope)?.add(key);
    }
    return scope;
  }

  private member(
    written: OperationSettings,
    place: WorkflowUse,
    lookupFor: LookupMaker,
    scope: Scope,
  ): Operation | Scope | undefined {
    const kind = kindOf(written, `the operation ${place.path.at(-1)}`, place.position, this.problems);
    if (!kind) return undefined;
    const isEarly = (key: unknown): boolean =>
      ['needs', 'workflow', 'on_failure', 'outputs'].includes(String(key)) ||
      (kind === 'workflow' && (key === 'retry' || key === 'timeout'));
    const filled = substitute(
      mapChildren(written, (value, key) => (isEarly(key) ? value : undefined)),
      lookupFor([]),
    );
    const key = place.path.at(-1) ?? '';
    const checked = valueAt(check(validator, { operations: { [key]: filled } }, this.problems), 'operations', key);
    const early = this.early<OperationSettings>(checked ?? {});
    const onFailure = early.on_failure ?? place.settings?.on_failure;
    let member: Operation | Scope;
    if (kind !== 'workflow') {
      member = this.operation(written, kind, place, lookupFor, onFailure ?? 'stop');
      member.outputs = early.outputs;
    } else if (early.workflow === undefined) {
      return undefined;
    } else {
      const given = substitute(written.with ?? {}, lookupFor([]));
      const position = positionOf(written, 'workflow');
      if (!isTree(given)) throw new ProvisioningError('invalid_value', '"with" must be written as a map', { position });
      const settings = { retry: early.retry ?? place.settings?.retry, timeout: early.timeout, on_failure: onFailure };
      member = this.flatten({
        ...place,
        chain: [...place.chain, early.workflow],
        given,
        allowMissing: false,
        position,
        settings,
      });
    }
    for (const [index, name] of (early.needs ?? []).entries())
      this.needs.push({ member, scope, name, position: positionOf(early.needs, index) });
    return member;
  }

  private operation(
    written: OperationSettings,
    kind: Work['kind'],
    place: WorkflowUse,
    lookupFor: LookupMaker,
    onFailure: OnFailure,
  ): Operation {
    const { problems } = this;
    const workOf = (prefix: string, settings: WorkSettings, ownKind: Work['kind']): Work => {
      const lateInputs: Work['lateInputs'] = [];
      const work = readWork(settings, ownKind, place.path, lookupFor(lateInputs), problems);
      return { ...work, id: [prefix, place.chain[0], ...place.path].join('/'), lateInputs, outputs: undefined };
    };
    const retry = place.settings?.retry && { retry: place.settings.retry };
    const undo = written.rollback;
    const undoKind = undo && kindOf(undo, 'a rollback', positionOf(written, 'rollback', 'key'), problems);
    const takesVars = undoKind !== 'run' || undo?.health !== undefined;
    const vars = mapChildren(written, (value, key) => (key === 'vars' && takesVars ? value : undefined));
    return {
      ...workOf('workflow', written.retry ? written : merge(retry, written), kind),
      scopes: place.outer,
      needs: new Set(),
      onFailure,
      rollback:
        undoKind && undoKind !== 'workflow' ? workOf('rollback', merge(vars as Tree, undo), undoKind) : undefined,
    };
  }

  /** Keys that shape the graph cannot wait for the run. One that hangs on a missing input is left out. */
  private early<Settings>(settings: unknown): Settings {
    for (const { path, locate } of referencesIn(settings).filter((each) => each.path[0] !== 'inputs')) {
      this.problems.add('invalid_reference', `${formatPath(path)} is not known when the workflow is read`, {
        position: locate(),
        hint: 'This key takes only inputs, and variables that are set.',
      });
    }
    return mapChildren(settings, (value) => (isResolved(value) ? value : undefined)) as Settings;
  }

  /** Fills in inputs and variables, and has references to operations start at the outermost workflow. */
  private lookupIn(use: WorkflowUse, content: Partial<WorkflowFile>): LookupMaker {
    const { compile } = this.surroundings;
    const { problems } = this;
    const schemas = substitute(content.inputs ?? {}, fromEnvironment) as Record<string, Tree>;
    const request = {
      ...use,
      position: use.position,
      owner: `the workflow ${use.chain.at(-1)}`,
      hide: (_: string, value: unknown) => value,
      mask: (secret: string) => this.surroundings.mask(secret),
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

type LookupMaker = (lateInputs: Work['lateInputs']) => Lookup;

const isMissingInput = (value: unknown): boolean => value instanceof Deferred && value.paths[0]?.[0] === 'inputs';
