import { refusal } from '../../base/errors/problems.js';
import { orderByNeeds } from './order.js';
import type { Claim, Step, StepResult } from './step.js';

/** A step or a milestone, with its edges and its state in a run. */
export interface Node {
  id: string;
  /** Missing for a milestone. */
  step: Step | undefined;
  /** Those that must succeed, `follows` among them. */
  needs: readonly Node[];
  /** All that it waits for. */
  waitsFor: readonly Node[];
  follows?: Node;
  followers: readonly Node[];
  dependents: readonly Node[];
  milestones: readonly Node[];
  unmet: number;
  claims?: Claim[];
  onSettled?: (() => void)[];
  handedOff?: boolean;
  token?: unknown;
  settledAt?: number;
  result?: StepResult;
}

/** Most of a node's lists are empty or have one entry. They are kept small, since a graph can have 100,000 nodes. */
const NONE: readonly Node[] = [];

/** Edges to steps that are not in the graph are left out: a selection drops steps, not the edges to them. */
export function link(steps: Step[]): Map<string, Node> {
  const nodes = new Map<string, Node>();
  const add = (id: string, step: Step | undefined, waitsFor: Node[]): Node => {
    if (nodes.has(id)) throw new Error(`two steps have the id ${id}`);
    const node: Node = {
      id,
      step,
      needs: NONE,
      waitsFor,
      followers: NONE,
      dependents: NONE,
      milestones: NONE,
      unmet: 0,
    };
    nodes.set(id, node);
    return node;
  };
  for (const step of steps) {
    const node = add(step.id, step, []);
    if (step.milestones?.length) node.milestones = step.milestones.map((id) => add(id, undefined, [node]));
  }
  const find = (ids: (string | undefined)[]): Node[] => ids.flatMap((id) => (id !== undefined && nodes.get(id)) || []);
  const followers = new Map<Node, Node[]>();
  const dependents = new Map<Node, Node[]>();
  for (const node of nodes.values()) {
    if (!node.step) continue;
    const { needs = [], after = [], yieldsTo = [], follows } = node.step;
    const earlier = find([...new Set([...needs, ...after])]);
    const followed = find([follows]);
    [node.follows] = followed;
    node.needs = find(needs).concat(followed);
    node.waitsFor = earlier.concat(followed, find(yieldsTo));
    node.unmet = earlier.length + followed.length;
    for (const other of followed) addTo(followers, other, node);
    for (const other of earlier) addTo(dependents, other, node);
  }
  for (const [node, list] of followers) node.followers = list;
  for (const [node, list] of dependents) node.dependents = list;
  const ordering = orderByNeeds(nodes.values(), (node) => node.waitsFor);
  if ('cycle' in ordering) {
    throw refusal('cycle', `these steps wait for each other: ${ordering.cycle.map(({ id }) => id).join(' → ')}`);
  }
  return nodes;
}

function addTo(lists: Map<Node, Node[]>, key: Node, node: Node): void {
  const list = lists.get(key);
  if (list) list.push(node);
  else lists.set(key, [node]);
}
