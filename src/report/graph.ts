import { waitsOf, type Links } from '../engine/unit.js';

interface GraphNode {
  id: string;
  needs: string[];
}

/** A junction between more steps than this on both sides is drawn, since the lines through it would be too many. */
const MOST_DRAWN_THROUGH = 20;

/** The steps that are shown, with edges through the others drawn straight, and none that a chain already implies. */
export function visibleGraph(steps: Links[]): GraphNode[] {
  const byId = new Map(steps.flatMap((step) => [step.id, ...(step.milestones ?? [])].map((id) => [id, step] as const)));
  const dependents = new Map<string, number>();
  for (const id of steps.flatMap(waitsOf)) dependents.set(id, (dependents.get(id) ?? 0) + 1);
  const isCrowded = (step: Links): boolean =>
    (dependents.get(step.id) ?? 0) > MOST_DRAWN_THROUGH && waitsOf(step).length > MOST_DRAWN_THROUGH;
  const shown = new Set(steps.filter((step) => step.info !== undefined || isCrowded(step)));
  const resolve = (id: string): string[] => {
    const step = byId.get(id);
    if (!step) return [];
    return shown.has(step) ? [step.id] : waitsOf(step).flatMap(resolve);
  };
  return [...shown].map((step) => {
    const implied = step.follows ? `server/${step.info?.server}` : undefined;
    const needs = [...new Set(waitsOf(step).flatMap(resolve))].filter((id) => id !== step.id && id !== implied);
    return { id: step.id, needs };
  });
}

export function drawGraph(nodes: GraphNode[], format = 'text'): string[] {
  if (format === 'text') return nodes.flatMap(({ id, needs }) => [id, ...needs.map((need) => `  ← ${need}`)]);
  const quoted = JSON.stringify;
  if (format === 'dot') {
    const lines = nodes.flatMap(({ id, needs }) => [
      `  ${quoted(id)};`,
      ...needs.map((need) => `  ${quoted(need)} -> ${quoted(id)};`),
    ]);
    return ['digraph provisioning {', '  rankdir=LR;', '  node [shape=box];', ...lines, '}'];
  }
  const names = new Map(nodes.map(({ id }, index) => [id, `s${index}`]));
  return [
    'flowchart LR',
    ...nodes.map(
      ({ id }) => `  ${names.get(id)}["${id.replace(/[^\w./ -]/g, (character) => `#${character.codePointAt(0)};`)}"]`,
    ),
    ...nodes.flatMap(({ id, needs }) => needs.map((need) => `  ${names.get(need)} --> ${names.get(id)}`)),
  ];
}
