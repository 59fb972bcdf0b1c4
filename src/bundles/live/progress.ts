import type { Api } from '../../kubernetes/api.js';
import type { Tree } from '../../load/tree.js';
import type { Run } from '../../steps/run.js';
import type { Bundle, Resource } from '../bundle.js';
import type { Owner } from './ownership.js';

/** What the resources of one bundle share during one run. */
export interface Progress {
  run: Run;
  bundle: Bundle;
  owner: Owner;
  /** Undefined in an offline check, and in a plan whose cluster is yet to be made. */
  api: Api | undefined;
  /** For each resource that has had its turn: what was asked for, and what the cluster has or would have. */
  seen: Map<Resource, { wanted?: Tree; live?: Tree; willChange?: boolean }>;
}
