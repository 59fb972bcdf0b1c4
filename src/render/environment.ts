import { posix } from 'node:path';
import { PackageFile } from '../config/library/file.js';
import type { Upload } from '../config/library/upload.js';
import { asText, isResolved } from '../config/references/deferred.js';
import type { Delivery } from '../remote/runner/staging.js';
import { Masker } from '../config/secrets/masker.js';
import { orderedJson } from '../config/yaml/tree.js';
import { decodeText } from '../base/text/decode.js';
import { quote } from '../base/text/shell.js';
import { backupFileOf } from './backup-file.js';
import { filesIn } from './folders.js';
import { UNKNOWN_TEXT, type RenderedInstall } from './renderer.js';
import { environmentName } from './variables.js';

export const KEPT_FILE = 'kept.json';
const SHOWN_BYTES = 48 * 1024;

/** What a server keeps beside an install's files, so that another operator's machine can show them safely. */
export interface Kept {
  format: 1;
  /** For masking its log, also after a secret was rotated. */
  secrets: string[];
  /** The secrets of the install before it. They are masked too, since its script may have printed them. */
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
  const own = [textFile('env', exportsOf(environmentOf(rendering)) + uploadExports(rendering))];
  const backup = backupFileOf(rendering);
  if (backup !== undefined) own.push(textFile('backup.sh', backup));
  if (kept) own.push(textFile(KEPT_FILE, JSON.stringify(kept)));
  const empty = rendering.folders.flatMap(({ source, emptyFolders = [] }) =>
    emptyFolders.map((path) => textFile(`${source}/${path}/`, '')),
  );
  return [...own, ...filesIn(rendering.folders), ...empty];
}

/** The env file is read in a folder beside `uploads`. Its own path is not fixed, since a rename moves it. */
function uploadExports({ uploads }: RenderedInstall): string {
  const exportOf = ([name, { fileName }]: [string, Upload]): string =>
    `export ${environmentName('VAR', name)}="\${PWD%/*}"/${quote(posix.join('uploads', name, 'content', fileName ?? ''))}\n`;
  return [...uploads].map(exportOf).join('');
}

export const uploadsToSend = ({ install, uploads }: RenderedInstall): Delivery['uploads'] =>
  [...uploads].map(([variable, upload]) => ({ owner: install.name, variable, upload }));

function textFile(path: string, text: string): Delivery['files'][number] {
  return { path, file: new PackageFile(path, false, Buffer.from(text)) };
}

function environmentOf({
  install,
  addresses,
  vars,
  installedAs,
  rollout = {},
}: RenderedInstall): Record<string, string> {
  const { account, settings } = install.server;
  const known = Object.entries(vars).filter(([, value]) => isResolved(value));
  return {
    PROVISIONING_HOSTNAME: install.server.hostname,
    PROVISIONING_PUBLIC_IP: addresses.pub,
    PROVISIONING_PRIVATE_IP: addresses.priv,
    PROVISIONING_SERVER_PROVIDER: account.typeName,
    PROVISIONING_SERVER_ID: addresses.id ?? '',
    PROVISIONING_SERVER_ZONE: asText(settings.zone ?? account.type.defaults?.(account.settings).zone ?? ''),
    PROVISIONING_NAME: installedAs ?? install.name,
    PROVISIONING_PROFILE: install.profile,
    PROVISIONING_ROLE: install.role,
    ...Object.fromEntries(known.map(([name, value]) => [environmentName('VAR', name), variableText(value)])),
    ...Object.fromEntries(Object.entries(rollout).map(([key, value]) => [environmentName('ROLLOUT', key), value])),
  };
}

const variableText = (value: unknown): string =>
  value && typeof value === 'object' ? orderedJson(value) : asText(value);

export function keptOf({ vars, uploads, folders }: RenderedInstall, secrets: string[]): Kept {
  const masker = new Masker();
  for (const secret of secrets) masker.add(secret);
  const shown: Kept['shown'] = {};
  for (const [name, value] of Object.entries(vars)) {
    shown[`vars.${name}`] = `${isResolved(value) ? masker.text(asText(value)) : UNKNOWN_TEXT}\n`;
  }
  for (const [name, upload] of uploads) shown[`vars.${name}`] = `${upload.describe()}\n`;
  for (const { path, file } of filesIn(folders)) {
    const text = Buffer.isBuffer(file.content) && file.size <= SHOWN_BYTES ? decodeText(file.content) : undefined;
    if (text !== undefined) shown[path] = masker.text(text);
  }
  return { format: 1, secrets, shown };
}
