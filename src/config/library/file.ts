import { createHash } from 'node:crypto';
import { closeSync, openSync, readFileSync, readSync, type Stats } from 'node:fs';
import { ProvisioningError } from '../../base/errors/error.js';
import { formatBytes, LIMITS } from '../../base/limits.js';
import { Source } from '../yaml/source.js';
import { decodeText } from '../../base/text/decode.js';
import type { Checkout } from './checkout.js';

/** A larger file stays on disk, and is streamed. */
const IN_MEMORY_BYTES = 1024 * 1024;

export class PackageFile {
  /** Set where git's checkout has changed the file's line ends or mode. */
  asCheckedOut: PackageFile | undefined;
  private knownHash: string | undefined;

  constructor(
    /** Its path on the server, within the package's folder. */
    readonly path: string,
    readonly executable: boolean,
    /** The bytes, or where they are. */
    readonly content: Buffer | { file: string; size: number },
    /** Set for a `.j2` file, which is still to be rendered. */
    readonly template?: Source,
  ) {}

  get size(): number {
    return Buffer.isBuffer(this.content) ? this.content.length : this.content.size;
  }

  get hash(): string {
    this.knownHash ??= Buffer.isBuffer(this.content)
      ? createHash('sha256').update(this.content).digest('base64')
      : hashFile(this.content.file);
    return this.knownHash;
  }
}

/** Reads a file as its repository has it. Git is asked only about a file that looks changed by a checkout. */
export function readPackageFile(file: string, sourcePath: string, stats: Stats, checkout: Checkout): PackageFile {
  const found = readAs(file, sourcePath, stats, (stats.mode & 0o100) !== 0, false);
  const hasCrlf = Buffer.isBuffer(found.content) && found.content.includes('\r\n') && checkout.hasAddedCrlf(file);
  const hasRunBit = (stats.mode & 0o777) === 0o777 && checkout.hasAddedRunBit(file);
  if (!hasCrlf && !hasRunBit) return found;
  const committed = readAs(file, sourcePath, stats, found.executable && !hasRunBit, hasCrlf);
  committed.asCheckedOut = found;
  return committed;
}

function readAs(file: string, sourcePath: string, stats: Stats, executable: boolean, dropsCr: boolean): PackageFile {
  const isTemplate = /[^/]\.j2$/.test(sourcePath);
  const path = isTemplate ? sourcePath.slice(0, -'.j2'.length) : sourcePath;
  if (isTemplate && stats.size > LIMITS.templateBytes) {
    throw new ProvisioningError('over_limit', `${file} is over the limit of ${formatBytes(LIMITS.templateBytes)}`);
  }
  if (stats.size > (isTemplate || path.endsWith('.sh') ? LIMITS.templateBytes : IN_MEMORY_BYTES)) {
    return new PackageFile(path, executable, { file, size: stats.size });
  }
  let bytes = cleanScript(path, readFileSync(file));
  if (dropsCr) bytes = Buffer.from(bytes.toString('latin1').replaceAll('\r\n', '\n'), 'latin1');
  if (!isTemplate) return new PackageFile(path, executable, bytes);
  const text = decodeText(bytes);
  if (text === undefined) throw new ProvisioningError('template_error', `${file} is not UTF-8, nor UTF-16 with a BOM`);
  return new PackageFile(path, executable, bytes, new Source(file, text));
}

/** Converts a script to UTF-8 with no BOM or CRLF. Data files, and scripts with a binary payload, stay as they are. */
function cleanScript(path: string, bytes: Buffer): Buffer {
  const isUtf16 = /^(fffe|feff)/.test(bytes.toString('hex', 0, 2));
  const text = isUtf16 ? Buffer.from(decodeText(bytes) ?? '\0') : bytes;
  const raw = text.toString('latin1').replace(/^\xef\xbb\xbf/, '');
  const isScript = (path.endsWith('.sh') || raw.startsWith('#!')) && !raw.includes('\0');
  return isScript ? Buffer.from(raw.replaceAll('\r\n', '\n'), 'latin1') : bytes;
}

let buffer: Buffer | undefined;

export function hashFile(file: string): string {
  const hash = createHash('sha256');
  buffer ??= Buffer.allocUnsafe(IN_MEMORY_BYTES);
  const descriptor = openSync(file, 'r');
  try {
    let length = readSync(descriptor, buffer);
    while (length > 0) {
      hash.update(buffer.subarray(0, length));
      length = readSync(descriptor, buffer);
    }
  } finally {
    closeSync(descriptor);
  }
  return hash.digest('base64');
}
