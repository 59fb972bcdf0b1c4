import type { Install, Server } from '../config/settings/infra.js';
import type { Io } from './unit.js';

/** What a change takes down. rollout/rules.ts says which limits each type counts against. */
export type Disruption =
  /** Takes nothing down, so only --parallel limits it. `repairs` is a package that is available again afterwards. */
  | { type: 'work'; server: Server; repairs?: Install }
  | { type: 'restart' | 'replace'; server: Server }
  /** `whole` names the clusters whose members all go down. Those have nowhere to drain to. */
  | { type: 'stop' | 'delete'; server: Server; whole: string[] }
  | { type: 'service'; server: Server; install: Install; stops: boolean; whole: string[]; drains: boolean }
  /** `leaving` names the clusters that go from this server too. `whole` is given where the server itself goes. */
  | { type: 'uninstall'; server: Server; leaving: string[]; whole?: string[] }
  | InstallDisruption
  | Eviction;

export interface InstallDisruption {
  type: 'install';
  server: Server;
  install: Install;
  isUpdate: boolean;
  /** True for the update of a disruptive package. */
  drains?: boolean;
  /** True where it interrupts nothing, and brings no new files or variables. */
  isHarmless?: boolean;
  /** Given for a newcomer to a cluster with a roster. */
  admission?: Admission;
  /** True if the change only adds that hostname to this server's lists, such as its firewall rules. */
  introduces(hostname: string): boolean;
}

export interface Admission {
  isFirstRole: boolean;
  /** Whether a leader could admit the newcomer now. */
  isPossible(): boolean;
  refusal(): Error;
}

export interface Eviction {
  type: 'evict';
  cluster: string;
  hostname: string;
  isDead: boolean;
  /** True for an eviction that goes ahead however much is down. */
  isForced: boolean;
  /** Given where the member's server is going too. The member drains first. */
  drains?: Server;
}

/** Says when a disruption may go ahead. The rollout is the one implementation. */
export interface Gate {
  /** Takes the locks that it needs, and checks the members' health. True if the unit should then look again. */
  prepare(disruption: Disruption, io: Io): Promise<boolean>;
  /** Waits for its turn, or throws if that will never come. True if it counts against a limit on availability. */
  enter(disruption: Disruption, io: Io): Promise<boolean>;
  /** Whether a member is down, and so goes before the roles that it yields to: at once, or if nothing else can run. */
  urgencyOf(id: string): Urgency;
  /** For a plan: warns if it means an outage. */
  notePlanned(disruption: Disruption): void;
  /** Drains the server, if the change calls for that. True if it does. */
  drain(disruption: Disruption, io: Io): Promise<boolean>;
  /** Waits until what was healthy before the change is healthy again, and undrains. */
  recover(disruption: Disruption, io: Io): Promise<void>;
  /** Undrains if all is healthy despite the failure. It never throws. */
  recoverFromFailure(disruption: Disruption, io: Io): Promise<void>;
  /** Hears how each unit has ended. */
  ended(id: string, how: Ending, disruption: Disruption | undefined): void;
}

export type Urgency = 'now' | 'when-stuck' | undefined;

/** `undecided` is a failure before the unit could say what to do. */
export type Ending = 'changed' | 'unchanged' | 'undecided' | 'failed';
