import { resolve } from 'node:path';
import { ProvisioningError } from '../../base/errors/error.js';
import { asText } from '../../config/references/deferred.js';
import { parseJson } from '../../base/text/json.js';
import type { ClusterConfig, Credentials } from './kubeconfig.js';
import { listAt, textAt } from './object.js';

const TIMEOUT_MS = 5 * 60_000;

/** Runs a kubeconfig's credential plugin. It gets no terminal, so it cannot prompt. */
export async function askPlugin(
  { settings, folder }: NonNullable<ClusterConfig['plugin']>,
  { server, ca, serverName, insecure }: ClusterConfig,
  signal: AbortSignal,
): Promise<Credentials> {
  const command = textAt(settings, 'command') ?? '';
  const fail = (reason: string, details: string[] = [], hint?: string): ProvisioningError =>
    new ProvisioningError('kubernetes_login_failed', `the credential plugin ${command} ${reason}`, { details, hint });
  if (settings.interactiveMode === 'Always')
    throw fail('needs a terminal', [], 'Use a context that logs in without one.');
  const cluster = {
    server: server.href.replace(/\/$/, ''),
    'tls-server-name': serverName,
    'insecure-skip-tls-verify': insecure,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
  };
  const spec = { interactive: false, cluster: settings.provideClusterInfo === true ? cluster : undefined };
  const env = {
    ...Object.fromEntries(listAt(settings, 'env').map(({ name, value }) => [asText(name), asText(value ?? null)])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: settings.apiVersion, kind: 'ExecCredential', spec }),
  };
  const { execa } = await import('execa');
  const args = Array.isArray(settings.args) ? settings.args.map(asText) : [];
  const program = command.includes('/') ? resolve(folder, command) : command;
  const result = await execa(program, args, {
    env,
    stdin: 'ignore',
    reject: false,
    timeout: TIMEOUT_MS,
    cancelSignal: signal,
  });
  signal.throwIfAborted();
  if (result.code === 'ENOENT') throw fail('is not installed', [], textAt(settings, 'installHint'));
  if (result.failed) throw fail('failed', result.stderr.split('\n').filter(Boolean).slice(-10));
  const status = (key: string): string | undefined => textAt(parseJson(result.stdout), 'status', key);
  const [token, cert, key] = ['token', 'clientCertificateData', 'clientKeyData'].map(status);
  if (!token && !(cert && key)) throw fail('printed no credentials');
  return { authorization: token && `Bearer ${token}`, cert, key };
}
