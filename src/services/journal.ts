import { hasCode, ProvisioningError } from '../base/errors/error.js';
import { installPlace } from '../remote/runner/place.js';
import type { Install } from '../config/settings/infra.js';
import { readKept } from '../hosts/kept.js';
import { maskOutputs } from '../packages/outputs.js';
import type { Workspace } from '../hosts/workspace.js';
import * as requests from '../remote/runner/requests.js';
import type { Service } from './registry.js';
import { parseJson } from '../base/text/json.js';
import { isTree } from '../config/yaml/tree.js';

export interface LogEntry {
  /** By the server's clock, in microseconds since 1970. */
  at: number;
  server: string;
  service: string;
  message: string;
}

/** Per request. The cursor brings the rest with the next one. */
const MOST_ENTRIES = 5000;

/** Reads a unit's journal from a cursor, so that following it survives a lost connection without a gap or a repeat. */
export class JournalReader {
  private cursor: string | undefined;
  private hasBegun = false;

  constructor(
    private readonly workspace: Workspace,
    readonly install: Install,
    private readonly service: Service,
    private readonly lines: number,
  ) {}

  /** The last few entries, and on later calls those that are new. Secrets are masked. */
  async read(): Promise<LogEntry[]> {
    const { workspace, install, service } = this;
    const { server } = install;
    // With no lines wanted, one is read all the same, for its cursor.
    const limit = this.hasBegun ? { first: MOST_ENTRIES } : { last: Math.max(1, this.lines) };
    const request = requests.readJournal(service.unit, { cursor: this.cursor, ...limit });
    const { status, bytes } = await workspace.hosts.of(server).use({}, async (session) => {
      const stored = this.hasBegun ? undefined : session.stored(installPlace(install));
      if (stored) maskOutputs(workspace, stored, install);
      if (stored) await readKept(workspace, server, installPlace(install), stored.record);
      return session.run(request);
    });
    if (status !== 0) throw new ProvisioningError('no_journal', `cannot read the journal: ${bytes.toString().trim()}`);
    const lines = bytes.toString().split('\n');
    const entries = lines.flatMap((line) => this.parse(line) ?? []);
    const isWanted = this.hasBegun || this.lines > 0;
    this.hasBegun = true;
    return isWanted ? entries : [];
  }

  /** As `read`, but waits for a server that has gone away. */
  async readAgain(): Promise<LogEntry[]> {
    for (;;) {
      try {
        await this.workspace.hosts.of(this.install.server).connect({ waits: true });
        return await this.read();
      } catch (error) {
        if (!hasCode(error, 'connection_lost')) throw error;
      }
    }
  }

  /** Undefined for a line that is no whole entry, such as a warning of journalctl's own. */
  private parse(line: string): LogEntry | undefined {
    const fields = parseJson(line);
    if (!isTree(fields) || typeof fields.__CURSOR !== 'string') return undefined;
    this.cursor = fields.__CURSOR;
    // A message that is not plain text comes as a list of bytes.
    const text = Array.isArray(fields.MESSAGE) ? Buffer.from(fields.MESSAGE).toString() : fields.MESSAGE;
    return {
      at: Number(fields.__REALTIME_TIMESTAMP),
      server: this.install.server.hostname,
      service: this.service.name,
      message: typeof text === 'string' ? this.workspace.events.masker.text(text) : '',
    };
  }
}
