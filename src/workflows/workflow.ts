import type { OnFailure, WorkSettings } from '../../schemas/source/workflow.js';
import type { Position } from '../base/errors/error.js';
import type { Validator } from '../config/yaml/schema.js';
import type { Word } from './words.js';

/** A workflow with those that it calls flattened into it. */
export interface Workflow {
  name: string;
  /** Of the text of all its files. */
  digest: string;
  root: Scope;
  secretInputs: string[];
  /** Each after those that it needs. */
  operations: Operation[];
}

/** One use of a workflow's file. */
export interface Scope {
  members: Map<string, Operation | Scope>;
  parallelLimit: number | undefined;
  timeoutMs: number | undefined;
  /** For messages. */
  label: string;
}

export interface Operation extends Work {
  /** From the outermost inward. */
  scopes: Scope[];
  needs: Set<Operation>;
  onFailure: OnFailure;
  rollback: Work | undefined;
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
  /** Missing where none are declared, and any may be asked for. */
  outputs: Record<string, { secret?: boolean }> | undefined;
  /** The inputs that it uses whose values come only during the run, and are checked then. */
  lateInputs: { name: string; value: unknown; validator: Validator }[];
  position: Position | undefined;
}

export const nameOf = ({ path }: Work): string => path.join('.');

export const isScope = (member: Operation | Scope): member is Scope => 'members' in member;

export const operationsIn = (member: Operation | Scope): Operation[] =>
  isScope(member) ? [...member.members.values()].flatMap(operationsIn) : [member];

/** All of a piece of work that can hold a reference. */
export const valuesOf = ({ words, settings, lateInputs }: Work): unknown[] => [
  words,
  settings,
  lateInputs.map(({ value }) => value),
];

export const secretOutputsOf = ({ outputs = {} }: Work): string[] =>
  Object.keys(outputs).filter((key) => outputs[key]?.secret);
