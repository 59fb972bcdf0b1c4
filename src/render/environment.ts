import { PackageFile } from '../config/library/file.js';
import { asText, isResolved } from '../config/references/deferred.js';
import type { Delivery } from '../remote/runner/staging.js';
import { Masker } from '../config/secrets/masker.js';
import { decodeText } from '../base/text/decode.js';
import { quote } from '../base/text/shell.js';
import { UNKNOWN_TEXT, type RenderedInstall } from './renderer.js';
import { environmentName } from './variables.js';

export const KEPT_FILE = 'kept.json';
const SHOWN_BYTES = 48 * 1024;

/** What a server keeps beside an install's files, so that another operator's machine can show them safely. */
export interface Kept {
  format: 1;
  /** For masking its log, also after a secret was rotated. */
  secrets: string[];
  /** Those of the install that it replaced, which its script may have come across. */
  former?: string[];
  /** The text of its variables and small text files, masked, by name. */
  shown: Record<string, string>;
}

export function exportsOf(variables: Record<string, string>): string {
  const assignments = Object.entries(variables).map(([name, value]) => `${name}=${quote(value)}`);
  return assignments.length === 0 ? '' : `export ${assignments.join(' ')}\n`;
}

/** All that goes into an install's folder on the server. */
export function filesToSend(rendering: RenderedInstall, kept: Kept | undefined): Delivery['files'] {
  const own = (path: string, text: string): Delivery['files'][number] => ({
    path,
    file: new PackageFile(path, false, Buffer.from(text)),
  });
  return [
    own('env', exportsOf(environmentOf(rendering))),
    ...(kept ? [own(KEPT_FILE, JSON.stringify(kept))] : []),
    ...rendering.folders.flatMap(({ source, files }) =>
      files.map((file) => ({ path: `${source}/${file.path}`, file })),
    ),
  ];
}

function environmentOf({ install, addresses, vars }: RenderedInstall): Record<string, string> {
  const known = Object.entries(vars).filter(([, value]) => isResolved(value));
  return {
    PROVISIONING_HOSTNAME: install.server.hostname,
    PROVISIONING_PUBLIC_IP: addresses.pub,
    PROVISIONING_PRIVATE_IP: addresses.priv,
    PROVISIONING_NAME: install.name,
    PROVISIONING_PROFILE: install.profile,
    PROVISIONING_ROLE: install.role,
    ...Object.fromEntries(known.map(([name, value]) => [environmentName('VAR', name), asText(value)])),
  };
}

export function keptOf({ vars, folders }: RenderedInstall, secrets: string[]): Kept {
  const masker = new Masker();
  for (const secret of secrets) masker.add(secret);
  const shown: Kept['shown'] = {};
  for (const [name, value] of Object.entries(vars)) {
    shown[`vars.${name}`] = `${isResolved(value) ? masker.text(asText(value)) : UNKNOWN_TEXT}\n`;
  }
  for (const { source, files } of folders) {
    for (const { path, content } of files) {
      const text = Buffer.isBuffer(content) && content.length <= SHOWN_BYTES ? decodeText(content) : undefined;
      if (text !== undefined) shown[`${source}/${path}`] = masker.text(text);
    }
  }
  return { format: 1, secrets, shown };
}
