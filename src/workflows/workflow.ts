import type { OnFailure, WorkSettings } from '../../schemas/source/workflow.js';
import type { Position } from '../base/errors/error.js';
import { referencesIn, type Reference } from '../config/references/deferred.js';
import type { Validator } from '../config/yaml/schema.js';
import type { Limit } from '../engine/graph/limit.js';
import type { Links } from '../engine/unit.js';

/** A workflow with those that it calls flattened into it. */
export interface Workflow {
  name: string;
  /** A hash of the text of all its files. */
  digest: string;
  root: Scope;
  secretInputs: string[];
  /** Each after those that it needs. */
  operations: Operation[];
}

/** One use of a workflow's file. */
export interface Scope {
  members: Map<string, Operation | Scope>;
  /** The keys of the members that were left out for a mistake. Naming one of them is not a second mistake. */
  broken: Set<string>;
  /** How many of its operations run at once. */
  limit: Limit;
  /** Infinity if it has none. */
  timeoutMs: number;
  /** For messages. */
  label: string;
}

export interface Operation extends Work {
  /** From the outermost inward. */
  scopes: Scope[];
  needs: Set<Operation>;
  onFailure: OnFailure;
  rollback: Work | undefined;
  /** True if its rollback runs also after its own failure. */
  rollbackIfFailed: boolean;
}

/** What an operation does, or what undoes it. */
export interface Work {
  /** `workflow/NAME/KEY…` or `rollback/NAME/KEY…`, the id of its step. */
  id: string;
  /** The keys that lead to it from the outermost workflow. */
  path: string[];
  kind: 'run' | 'script' | 'local';
  /** Of a script. */
  text: string;
  /** Of a command. */
  words: Word[];
  /** May still hold references. Those to operations start at the outermost workflow. */
  settings: WorkSettings;
  /** Undefined if none are declared. References may then ask for any output. */
  outputs: Record<string, { secret?: boolean }> | undefined;
  /** The inputs that it uses whose values are known only during the run. They are checked then. */
  lateInputs: { name: string; value: unknown; validator: Validator }[];
  position: Position | undefined;
}

/** One argument: text as it was written, and the values of references, which are never split or read as syntax. */
export type Word = (string | { value: unknown })[];

export const nameOf = ({ path }: Work): string => path.join('.');

export const isScope = (member: Operation | Scope): member is Scope => 'members' in member;

export const operationsIn = (member: Operation | Scope): Operation[] =>
  isScope(member) ? [...member.members.values()].flatMap(operationsIn) : [member];

export const referencesOf = ({ words, settings, lateInputs }: Work): Reference[] =>
  referencesIn([words, settings, lateInputs.map(({ value }) => value)]);

export const secretOutputsOf = ({ outputs = {} }: Work): string[] =>
  Object.keys(outputs).filter((key) => outputs[key]?.secret);

export const worksOf = (operation: Operation): Work[] =>
  operation.rollback ? [operation, operation.rollback] : [operation];

/** An operation's name and place in the graph. */
export function linksOf(operation: Operation): Links {
  const needs = [...operation.needs].map(({ id }) => id);
  return { id: operation.id, info: { kind: 'operation', name: nameOf(operation) }, needs };
}
