import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { hasCode, ProvisioningError } from '../../src/base/errors/error.js';
import { isOnPath } from '../../src/base/this-machine.js';
import type { ProviderContext } from '../../src/providers/provider.js';
import { Owner } from './labels.js';

export type EngineName = 'podman' | 'docker';

export interface Answer {
  ok: boolean;
  stdout: string;
  stderr: string;
}

const NOT_RUNNING =
  /(cannot|unable to|failed to) connect to (the )?(docker|podman)|error during connect|trying to connect to the docker/i;
const DETAIL_LINES = 15;

/** The `podman` or `docker` command, as one account uses it. */
export class Engine {
  readonly name: EngineName;
  readonly owner: Owner;

  constructor(readonly context: ProviderContext) {
    this.name = context.settings.engine ?? (!isOnPath('podman') && isOnPath('docker') ? 'docker' : 'podman');
    this.owner = new Owner(context);
  }

  /**
   * Returns its standard output. `purpose` completes the sentence "podman could not …".
   * A failure whose message matches `harmless` counts as a success.
   */
  async run(purpose: string, args: string[], harmless?: RegExp): Promise<string> {
    const answer = await this.attempt(args);
    if (!answer.ok && !harmless?.test(answer.stderr)) throw this.failure(purpose, answer);
    return answer.stdout;
  }

  /** Rejects only if the engine cannot be used at all. */
  async attempt(args: string[], signal?: AbortSignal): Promise<Answer> {
    // Detached, so that Ctrl-C does not reach it: an interrupted Podman leaves unlisted containers that hold their name.
    const child = spawn(this.name, args, { stdio: ['ignore', 'pipe', 'pipe'], detached: true, signal });
    const closed = once(child, 'close').catch((error: unknown) => {
      throw hasCode(error, 'ENOENT') ? this.missing() : error;
    });
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), closed]);
    const ok = child.exitCode === 0;
    if (!ok && NOT_RUNNING.test(stderr)) {
      const start = this.name === 'docker' ? 'Start Docker' : 'Start it (`podman machine start`)';
      throw new ProvisioningError('engine_unreachable', `${this.name} is installed, but its engine does not answer`, {
        details: lastLines(stderr),
        hint: `${start}, and check that \`${this.name} info\` works for this user.`,
      });
    }
    return { ok, stdout, stderr };
  }

  failure(purpose: string, { stderr }: Answer, hint?: string): ProvisioningError {
    return new ProvisioningError('engine_failed', `${this.name} could not ${purpose}`, {
      details: lastLines(stderr),
      hint,
    });
  }

  private missing(): ProvisioningError {
    const message = this.context.settings.engine
      ? `Container servers need ${this.name}, which is not on PATH`
      : 'Container servers need Podman or Docker, and neither is on PATH';
    return new ProvisioningError('engine_missing', message, {
      hint: 'Install Podman or Docker. The `engine` key of the account chooses between them.',
    });
  }
}

function lastLines(output: string): string[] {
  return output.split('\n').filter(Boolean).slice(-DETAIL_LINES);
}
