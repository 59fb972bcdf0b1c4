// Runs helm and kubectl, which turn charts and kustomizations into objects.
import { ProvisioningError, type Position } from '../base/errors/error.js';
import { LIMITS } from '../base/limits.js';

/** These programs have no switch against downloads, so they get a proxy that cannot be reached. */
export const NO_NETWORK = {
  HTTP_PROXY: 'http://127.0.0.1:0',
  HTTPS_PROXY: 'http://127.0.0.1:0',
  NO_PROXY: '',
  no_proxy: '',
  GIT_ALLOW_PROTOCOL: 'none',
};

export interface ProgramCall {
  program: 'helm' | 'kubectl';
  args: string[];
  /** What it is run for, as in "render the chart ingress". */
  purpose: string;
  position: Position | undefined;
  /** Default: `render_failed`. */
  code?: 'download_failed';
  input?: string;
  env?: Record<string, string>;
  signal?: AbortSignal;
}

const TIMEOUT_MS = 5 * 60_000;

/** Returns what the program prints. It gets no kubeconfig, so it reaches no cluster. */
export async function runProgram(call: ProgramCall): Promise<string> {
  const { program, args, purpose, position, code = 'render_failed', input, env, signal } = call;
  const { execa } = await import('execa');
  const result = await execa(program, args, {
    input: input ?? '',
    env: { ...env, KUBECONFIG: '/dev/null/none', HELM_DEBUG: 'false' },
    stripFinalNewline: false,
    maxBuffer: LIMITS.bundleBytes,
    timeout: TIMEOUT_MS,
    cancelSignal: signal,
    reject: false,
  });
  signal?.throwIfAborted();
  if (!result.failed) return result.stdout;
  if (result.code === 'ENOENT') {
    throw new ProvisioningError('missing_program', `cannot ${purpose}: ${program} is not on PATH`, {
      position,
      hint: `Install ${program} on this machine. The servers do not need it.`,
    });
  }
  const lines = result.stderr.split('\n').filter((line) => line.trim() !== '' && !line.startsWith('Use --debug'));
  let reason = `${program} failed`;
  if (result.timedOut) reason = `${program} did not finish in time`;
  if (result.isMaxBuffer) reason = `${program} prints more than a bundle may hold`;
  throw new ProvisioningError(code, `cannot ${purpose}: ${reason}`, { position, details: lines.slice(-10) });
}
