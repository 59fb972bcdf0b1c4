import { applyInfra, buildGraph } from '../../operations/apply.js';
import { destroy as destroyInfra } from '../../operations/destroy.js';
import { drawGraph, visibleGraph, type GraphFormat } from '../../report/graph.js';
import type { Run } from '../../steps/run.js';
import type { Call, Handler } from '../call.js';

const converge = (call: Call) => (run: Run) =>
  applyInfra(run, { ...call.flags, selectors: call.selectors() }, call.confirm, call.problems);

export const apply: Handler = async (call) => void (await call.perform('apply', converge(call)));

export const plan: Handler = async (call) => {
  const { steps, phase } = await call.perform('plan', converge(call));
  const hasChanges = steps.some(({ action }) => action !== 'none');
  if (call.flags.exitCode && phase === 'plan' && hasChanges && call.status === 0) call.status = 3;
};

export const destroy: Handler = async (call) =>
  void (await call.perform('apply', (run) => destroyInfra(run, call.selectors(), call.confirm, call.problems)));

export const graph: Handler = async (call) => {
  const { steps } =
    call.args.length > 0
      ? await (await import('./workflow.js')).graphOf(call)
      : await buildGraph(await call.open('check'), { selectors: call.selectors() }, call.problems);
  const items = visibleGraph(steps);
  const lines = drawGraph(items, (call.flags.format ?? 'text') as GraphFormat);
  call.printer.result({ items, ...(call.flags.format && { text: lines.join('\n') }) }, () => lines);
};
