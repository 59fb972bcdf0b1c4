import { hasCode, ProvisioningError } from '../../../base/errors/error.js';

/** Runs the system's ssh for a short command, and collects its output. */
export async function runSsh(args: string[]): Promise<{ exitCode?: number; stdout: string; stderr: string }> {
  const { execa } = await import('execa');
  const result = await execa('ssh', args, { reject: false, stdin: 'ignore', detached: true });
  if (hasCode(result, 'ENOENT')) throw sshMissing();
  if (result.code !== undefined) throw result.cause;
  return result;
}

export function sshMissing(): ProvisioningError {
  return new ProvisioningError('ssh_config_invalid', "This connection needs the system's ssh, which is not installed", {
    hint: "Install OpenSSH's client.",
  });
}
