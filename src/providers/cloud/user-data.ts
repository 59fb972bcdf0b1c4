// Adds settings of our own to a user's user data.
import { shortDigest } from './labels.js';

/** cloud-init takes text for a MIME archive if this header is near its start. */
const isArchive = (userData: string): boolean =>
  /^[\w-]+:/.test(userData) && /^MIME-Version:/im.test(userData.slice(0, 4096));

/** Each of cloud-init's other formats starts with a #. Ignition's JSON, for one, does not. */
export function isForCloudInit(userData: string): boolean {
  return /^\s*(#|$)/.test(userData) || isArchive(userData);
}

/** The text in which cloud-init settings can stand: with base 64 parts decoded, and without comments. A script has none. */
export function settingsIn(userData: string): string {
  if (userData.startsWith('#!')) return '';
  const decode = (_: string, body: string): string => `\n${Buffer.from(body, 'base64').toString()}`;
  const text = userData.replace(/^Content-Transfer-Encoding: *base64\r?\n(?:.+\r?\n)*?\r?\n([\w+/=\r\n]+)/gim, decode);
  return text.replace(/^[ \t]*#.*$/gm, '');
}

/** The user data, of any format that cloud-init reads, followed by `config`. Both go into a MIME archive. */
export function withCloudConfig(userData: string | undefined, config: object): string {
  const cloudConfig = `#cloud-config\n${JSON.stringify(config)}\n`;
  if (!userData?.trim()) return cloudConfig;
  const parts = [
    isArchive(userData) ? userData : plainPart(userData),
    `Content-Type: text/cloud-config\n\n${cloudConfig}`,
  ];
  const boundary = `provisioning-${shortDigest(parts.join())}`;
  const body = parts.map((part) => `--${boundary}\n${part}\n`).join('');
  return `Content-Type: multipart/mixed; boundary="${boundary}"\nMIME-Version: 1.0\n\n${body}--${boundary}--\n`;
}

/**
 * cloud-init tells the format of a plain part by its first line.
 * Text that is not ASCII is encoded in base 64, since a mail parser would damage it.
 */
function plainPart(text: string): string {
  const type = 'Content-Type: text/plain; charset="utf-8"';
  if (/^[\t\n -~]*$/.test(text)) return `${type}\n\n${text}`;
  return `${type}\nContent-Transfer-Encoding: base64\n\n${Buffer.from(text).toString('base64').replace(/.{76}/g, '$&\n')}`;
}
