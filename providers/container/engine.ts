import { spawn } from 'node:child_process';
import { hasCode, ProvisioningError } from '../../src/base/errors/error.js';
import { isOnPath } from '../../src/base/this-machine.js';

export type EngineName = 'podman' | 'docker';

export interface Answer {
  ok: boolean;
  stdout: string;
  stderr: string;
}

const NOT_RUNNING =
  /(cannot|unable to|failed to) connect to (the )?(docker|podman)|error during connect|trying to connect to the docker/i;
const DETAIL_LINES = 15;

/** The `podman` or `docker` command. */
export class Engine {
  readonly name: EngineName;

  constructor(private readonly chosen: EngineName | undefined) {
    this.name = chosen ?? (!isOnPath('podman') && isOnPath('docker') ? 'docker' : 'podman');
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
    const answer = await this.spawn(args, signal).catch((error: unknown) => {
      throw hasCode(error, 'ENOENT') ? this.missing() : error;
    });
    if (!answer.ok && NOT_RUNNING.test(answer.stderr)) {
      const start = this.name === 'docker' ? 'Start Docker' : 'Start it (`podman machine start`)';
      throw new ProvisioningError('engine_unreachable', `${this.name} is installed, but its engine does not answer`, {
        details: lastLines(answer.stderr),
        hint: `${start}, and check that \`${this.name} info\` works for this user.`,
      });
    }
    return answer;
  }

  failure(purpose: string, { stderr }: Answer, hint?: string): ProvisioningError {
    return new ProvisioningError('engine_failed', `${this.name} could not ${purpose}`, {
      details: lastLines(stderr),
      hint,
    });
  }

  private missing(): ProvisioningError {
    const message = this.chosen
      ? `Container servers need ${this.chosen}, which is not on PATH`
      : 'Container servers need Podman or Docker, and neither is on PATH';
    return new ProvisioningError('engine_missing', message, {
      hint: 'Install Podman or Docker. The `engine` key of the account chooses between them.',
    });
  }

  private spawn(args: string[], signal: AbortSignal | undefined): Promise<Answer> {
    return new Promise((resolve, reject) => {
      // Detached, so that Ctrl-C does not reach it: an interrupted Podman leaves unlisted containers that hold their name.
      const child = spawn(this.name, args, { stdio: ['ignore', 'pipe', 'pipe'], detached: true, signal });
      const output = { stdout: '', stderr: '' };
      child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
      child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
      child.on('error', reject);
      child.on('close', (status) => resolve({ ok: status === 0, ...output }));
    });
  }
}

function lastLines(text: string): string[] {
  return text.split('\n').filter(Boolean).slice(-DETAIL_LINES);
}
