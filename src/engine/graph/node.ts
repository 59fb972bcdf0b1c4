import { refusal } from '../../base/errors/problems.js';
import { orderByNeeds } from './order.js';
import type { Claim, Step, StepResult } from './step.js';

/** A step or a milestone, with its edges and its state in a run. */
export interface Node {
  id: string;
  /** Missing for a milestone. */
  step: Step | undefined;
  /** Those that must succeed, `follows` among them. */
  needs: Node[];
  /** All that it waits for. */
  waitsFor: Node[];
  follows?: Node;
  followers: Node[];
  dependents: Node[];
  milestones: Node[];
  unmet: number;
  claims: Claim[];
  onSettled: (() => void)[];
  handedOff?: boolean;
  token?: unknown;
  settledAt?: number;
  result?: StepResult;
}

/** Edges to steps that are not in the graph are left out: a selection drops steps, not the edges to them. */
export function link(steps: Step[]): Map<string, Node> {
  const nodes = new Map<string, Node>();
  const add = (id: string, step: Step | undefined, waitsFor: Node[]): Node => {
    if (nodes.has(id)) throw new Error(`two steps have the id ${id}`);
    const edges = { needs: [], waitsFor, followers: [], dependents: [], milestones: [] };
    const node: Node = { id, step, ...edges, unmet: 0, claims: [], onSettled: [] };
    nodes.set(id, node);
    return node;
  };
  for (const step of steps) {
    const node = add(step.id, step, []);
    node.milestones = (step.milestones ?? []).map((id) => add(id, undefined, [node]));
  }
  const find = (ids: (string | undefined)[]): Node[] => ids.flatMap((id) => (id !== undefined && nodes.get(id)) || []);
  for (const node of nodes.values()) {
    if (!node.step) continue;
    const { needs = [], after = [], yieldsTo = [], follows } = node.step;
    const earlier = find([...new Set([...needs, ...after])]);
    [node.follows] = find([follows]);
    node.needs = find([...needs, follows]);
    node.waitsFor = [...earlier, ...find([follows])];
    node.unmet = node.waitsFor.length;
    node.waitsFor.push(...find(yieldsTo));
    node.follows?.followers.push(node);
    for (const other of earlier) other.dependents.push(node);
  }
  const ordering = orderByNeeds(nodes.values(), (node) => node.waitsFor);
  if ('cycle' in ordering) {
    throw refusal('cycle', `these steps wait for each other: ${ordering.cycle.map(({ id }) => id).join(' → ')}`);
  }
  return nodes;
}
