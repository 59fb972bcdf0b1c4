import { hasCode, ProvisioningError } from '../base/errors/error.js';
import { installPlace } from '../remote/runner/place.js';
import type { Install } from '../config/settings/infra.js';
import { readKept } from '../hosts/kept.js';
import { maskOutputs } from '../packages/outputs.js';
import type { Workspace } from '../hosts/workspace.js';
import { quote } from '../base/text/shell.js';
import type { Service } from './registry.js';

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
    const first = this.hasBegun ? '' : `-n ${Math.max(1, this.lines)}`;
    const range = this.cursor === undefined ? first : `--after-cursor ${quote(this.cursor)}`;
    const command = `journalctl -q --all -o json --output-fields MESSAGE -u ${quote(service.unit)} ${range}`;
    const { status, bytes } = await workspace.hosts.of(server).use({}, async (session) => {
      const stored = this.hasBegun ? undefined : session.stored(installPlace(install));
      if (stored) maskOutputs(workspace, stored, install);
      if (stored) await readKept(workspace, server, installPlace(install), stored.record);
      return session.run(this.hasBegun ? `${command} | head -n ${MOST_ENTRIES}` : command);
    });
    if (status !== 0) throw new ProvisioningError('no_journal', `cannot read the journal: ${bytes.toString().trim()}`);
    const entries = bytes
      .toString()
      .split('\n')
      .flatMap((line) => this.parse(line));
    const isWanted = this.hasBegun || this.lines > 0;
    this.hasBegun = true;
    return isWanted ? entries : [];
  }

  /** As `read`, but waits for a server that has gone away. */
  async readAgain(): Promise<LogEntry[]> {
    for (;;) {
      try {
        await this.workspace.hosts.of(this.install.server).use({ waits: true }, () => undefined);
        return await this.read();
      } catch (error) {
        if (!hasCode(error, 'connection_lost')) throw error;
      }
    }
  }

  private parse(line: string): LogEntry[] {
    const fields = fieldsOf(line);
    if (!fields) return [];
    this.cursor = fields.__CURSOR;
    // A message that is not plain text comes as a list of bytes.
    const { MESSAGE: message } = fields;
    const text = Array.isArray(message) ? Buffer.from(message).toString() : typeof message === 'string' ? message : '';
    return [
      {
        at: Number(fields.__REALTIME_TIMESTAMP),
        server: this.install.server.hostname,
        service: this.service.name,
        message: this.workspace.events.masker.text(text),
      },
    ];
  }
}

/** Undefined for a line that is no whole entry, such as a warning of journalctl's own. */
function fieldsOf(line: string): { __CURSOR: string; __REALTIME_TIMESTAMP: string; MESSAGE?: unknown } | undefined {
  try {
    const fields = JSON.parse(line) as ReturnType<typeof fieldsOf>;
    return typeof fields?.__CURSOR === 'string' ? fields : undefined;
  } catch {
    return undefined;
  }
}
