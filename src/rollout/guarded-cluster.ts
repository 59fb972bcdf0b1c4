import type { Cluster, Server } from '../config/settings/infra.js';
import type { Budget } from './budget.js';

/** A cluster as the rollout sees it. */
export interface GuardedCluster {
  readonly cluster: Cluster;
  readonly place: string;
  readonly hasRoster: boolean;
  readonly budget: Budget;
  /** Takes the members' locks, and notes in the budget who is unavailable. It does so again once that is this old. */
  assess(maxAgeMs?: number): Promise<void>;
  /** True for a server that still has the package, and that the roster no longer lists. */
  hasEvicted(server: Server): boolean;
  /** Whether this run is still to update the member on this server. */
  willUpdate(server: Server): Promise<boolean>;
}
