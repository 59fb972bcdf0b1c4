import { hostname as ownHostname } from 'node:os';
import { hasCode } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';
import type { Operator } from '../base/operator.js';
import type { Values } from '../render/values.js';
import type { Elevation } from '../remote/runner/elevate.js';
import { hookPlace, installPlace, randomId } from '../remote/runner/place.js';
import { Session, type Lease } from '../remote/runner/session.js';
import type { Infra, Server } from '../config/settings/infra.js';
import type { Dialer } from '../remote/ssh/dialer.js';
import type { Connection } from '../remote/ssh/types.js';
import { parseDuration } from '../base/text/duration.js';
import { oneLine } from '../base/text/printable.js';
import type { Fleet } from './fleet.js';
import { Host } from './host.js';
import { ConnectionPool, type PoolMember } from './pool.js';
import { Targets, type IpType } from './targets.js';
import { Turns } from './turns.js';

const DEFAULT_LEASE_MS = 30_000;

export interface ReachOptions {
  iptype?: IpType;
  lockTimeoutMs?: number;
  parallel?: number;
  /** Commands with the same id count as the same holder of a lock. */
  runId?: string;
}

/** Every connection of one command. */
export class Hosts {
  readonly targets: Targets;
  private readonly hosts = new Map<Server, Host>();
  private readonly pool = new ConnectionPool();
  private readonly turns: Turns;
  private readonly stop = {};
  private readonly lease: Lease = {
    runId: randomId(),
    holder: describeThisRun(),
    milliseconds: leaseMilliseconds(),
  };
  private readonly closers: (() => void)[] = [];
  private loading: Promise<Dialer> | undefined;
  private readonly typedPasswords = new Map<string, Promise<string | undefined>>();

  constructor(
    private readonly infra: Infra,
    private readonly values: Values,
    private readonly fleet: Fleet,
    private readonly operator: Operator,
    private readonly signal: AbortSignal,
    private readonly options: ReachOptions,
  ) {
    if (options.runId !== undefined) this.lease.runId = options.runId;
    this.pool.growTo(options.parallel ?? 0);
    this.turns = new Turns(options.parallel ?? Infinity);
    this.targets = new Targets(infra, values, fleet, options.iptype);
  }

  get runId(): string {
    return this.lease.runId;
  }

  dialer(): Promise<Dialer> {
    this.loading ??= import('../remote/ssh/dialer.js').then(({ Dialer }) => new Dialer(this.operator));
    return this.loading;
  }

  of(server: Server): Host {
    let host = this.hosts.get(server);
    if (!host) {
      host = new Host(server, {
        pool: this.pool,
        signal: this.signal,
        lockTimeoutMs: this.options.lockTimeoutMs ?? 0,
        open: (options, signal) => this.openSession(server, options, signal),
        machine: () => this.fleet.knownMachine(server),
        console: () => this.fleet.consoleOf(server),
        inTurn: (work) => this.turns.take(server, work),
        later: () => [...this.hosts.values()].filter((other) => other.server.hostname > server.hostname),
        stop: this.stop,
      });
      this.hosts.set(server, host);
    }
    return host;
  }

  /** Lends a plain connection with no runner. An interruption closes it. */
  async withConnection<Result>(server: Server, work: (connection: Connection) => Promise<Result>): Promise<Result> {
    const member: PoolMember = { isIdle: false, closesLast: false, makeRoom: () => Promise.resolve() };
    await this.pool.enter(member);
    let connection: Connection | undefined;
    const close = (): void => connection?.close();
    try {
      connection = await this.connect(server, this.signal);
      this.signal.addEventListener('abort', close);
      return await work(connection);
    } finally {
      this.signal.removeEventListener('abort', close);
      close();
      this.pool.leave(member);
    }
  }

  /** A plain connection, which the caller must close. */
  async connect(server: Server, signal = this.signal): Promise<Connection> {
    const [dialer, target] = await Promise.all([this.dialer(), this.targets.of(server)]);
    const hadFirstKey = this.fleet.machineOf(server)?.marks.firstHostKey !== undefined;
    try {
      return await dialer.connect(target, signal);
    } catch (error) {
      if (!hadFirstKey || !hasCode(error, 'host_key_changed')) throw error;
      // Ask the provider again, since another run may have replaced that key meanwhile.
      await this.fleet.change(server, (account) => account.refresh());
      return dialer.connect(await this.targets.of(server), signal);
    }
  }

  /** For a run that needs all its locks at once, since a lock ends with its connection. */
  keepAllConnected(): void {
    this.pool.growTo(Infinity);
  }

  /** With --lock-timeout, takes all locks before any work starts, so that two runs go one after the other. */
  async lockFirst(servers: Server[], progress: (message: string) => void): Promise<void> {
    if (!this.options.lockTimeoutMs) return;
    this.keepAllConnected();
    await Promise.all(servers.map((server) => this.of(server).reach({ lock: true, progress })));
  }

  /** Registers something else to close when the command ends, such as a tunnel. */
  onClose(close: () => void): void {
    this.closers.push(close);
  }

  async close(): Promise<void> {
    for (const close of this.closers.splice(0)) close();
    await Promise.all([...this.hosts.values()].map((host) => host.disconnect()));
    (await this.loading)?.close();
  }

  private async openSession(
    server: Server,
    { lock, isFresh }: { lock: boolean; isFresh: boolean },
    signal: AbortSignal,
  ): Promise<Session> {
    const { traits } = server.account.type;
    const connection = await this.connect(server, signal);
    const close = (): void => connection.close();
    signal.addEventListener('abort', close);
    try {
      const options = {
        infraName: this.infra.name,
        hostname: server.hostname,
        formerHostname: server.renamedFrom,
        formerPlaces: formerPlacesOn(server),
        stateDir: server.settings.state_dir as string | undefined,
        elevation: this.elevation(server, connection.user),
        onOperatorMachine: traits.onOperatorMachine ?? false,
        // Only a fresh server is waited for. One that has lost its address later must stay reachable for a repair.
        awaitedAddress: isFresh && traits.bootsMachines ? this.fleet.machineOf(server)?.privateIp : undefined,
        lease: this.lease,
      };
      return await Session.open(connection, options, lock);
    } catch (error) {
      close();
      throw signal.aborted ? signal.reason : error;
    } finally {
      signal.removeEventListener('abort', close);
    }
  }

  private elevation(server: Server, user: string): Elevation | undefined {
    const written = server.settings.sudo as Elevation['program'] | false | undefined;
    const program = written ?? !server.account.type.traits.onOperatorMachine;
    if (program === false || user === 'root') return undefined;
    const password = async (): Promise<string | undefined> => {
      const given = await this.values.setting(server, 'sudo_password');
      if (given === undefined && !this.typedPasswords.has(user)) {
        this.typedPasswords.set(user, this.operator.askSecret(`sudo password for ${user}`));
      }
      const text = given ?? (await this.typedPasswords.get(user));
      this.values.markSecret(text);
      return text;
    };
    return { program, password };
  }
}

function formerPlacesOn({ installs }: Server): Map<string, string> {
  const places = new Map<string, string>();
  for (const { kind, name, entry } of installs) {
    if (entry.renamed_from === undefined) continue;
    places.set(installPlace({ kind, name }), installPlace({ kind, name: entry.renamed_from }));
    if (kind === 'cluster') places.set(hookPlace(name), hookPlace(entry.renamed_from));
  }
  return places;
}

function leaseMilliseconds(): number {
  const written = process.env.PROVISIONING_LEASE;
  const milliseconds = written ? parseDuration(written) : DEFAULT_LEASE_MS;
  if (milliseconds !== undefined && milliseconds >= 1000) return milliseconds;
  throw refusal('invalid_value', `PROVISIONING_LEASE is "${written}", which is not a duration of 1s or more`, {
    hint: 'Write it like 30s or 2m.',
  });
}

function describeThisRun(): string {
  const { env } = process;
  const github =
    env.GITHUB_RUN_ID && `${env.GITHUB_SERVER_URL}/${env.GITHUB_REPOSITORY}/actions/runs/${env.GITHUB_RUN_ID}`;
  const job = github ?? env.CI_JOB_URL ?? env.BUILD_URL;
  const since = new Date().toISOString().replace(/\.\d+/, '');
  const who = `${env.USER ?? env.LOGNAME ?? env.USERNAME ?? 'someone'}@${ownHostname()}`;
  return oneLine(`${who} (pid ${process.pid}, since ${since}${job ? `, ${job}` : ''})`);
}
