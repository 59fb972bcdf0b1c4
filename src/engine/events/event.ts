import type { StepInfo, StepResult } from '../graph/step.js';

/** What the engine tells its subscribers. Secrets are masked before any of them sees it. */
export type Event =
  | { type: 'graph'; /** False for a check or a plan. */ acts: boolean; steps: { id: string; info: StepInfo }[] }
  | { type: 'progress'; id: string; message: string }
  | { type: 'output'; id: string; bytes: Buffer }
  | { type: 'result'; result: StepResult }
  | { type: 'graph-end' }
  | { type: 'warning'; message: string };

export type Subscriber = (event: Event) => void;
