import type { Links } from '../engine/unit.js';

export interface GraphNode {
  id: string;
  needs: string[];
}

export type GraphFormat = 'text' | 'mermaid' | 'dot';

/** The steps that are shown, with edges through the others drawn straight, and none that a chain already implies. */
export function visibleGraph(steps: Links[]): GraphNode[] {
  const byId = new Map(steps.flatMap((step) => [step.id, ...(step.milestones ?? [])].map((id) => [id, step] as const)));
  const edgesOf = ({ needs = [], after = [], follows }: Links): string[] => [
    ...(follows ? [follows] : []),
    ...needs,
    ...after,
  ];
  const resolve = (id: string): string[] => {
    const step = byId.get(id);
    return !step ? [] : step.info ? [step.id] : edgesOf(step).flatMap(resolve);
  };
  return steps
    .filter(({ info }) => info)
    .map((step) => {
      const implied = step.follows ? `server/${step.info?.server}` : undefined;
      return {
        id: step.id,
        needs: [...new Set(edgesOf(step).flatMap(resolve))].filter((id) => id !== step.id && id !== implied),
      };
    });
}

export function drawGraph(nodes: GraphNode[], format: GraphFormat): string[] {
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
