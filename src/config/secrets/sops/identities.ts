import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { hasCode, ProvisioningError } from '../../../base/errors/error.js';
import { Memo } from '../../../base/memo.js';
import type { Operator } from '../../../base/operator.js';
import { decodeText } from '../../../base/text/decode.js';

const PROTECTED = /^\s*(age-encryption\.org\/|-----BEGIN AGE ENCRYPTED FILE-----)/;

/** The age identities found in one variable, file or command. */
export interface AgeKeySource {
  place: string;
  identities: string[];
  whyEmpty?: string;
}

const none = (place: string, whyEmpty = 'not set'): AgeKeySource => ({ place, identities: [], whyEmpty });

/** Finds age identities. Each source is read once, and only if those before it had no key that fits. */
export class Identities {
  private readonly read = new Memo<Promise<AgeKeySource>>();

  constructor(private readonly operator: Operator) {}

  /** Yields the sources in order. Offline, it asks for no passphrase and runs no command, which may call a vault. */
  async *search(recipients: string[], offline: boolean): AsyncGenerator<AgeKeySource> {
    const { SOPS_AGE_KEY: key, SOPS_AGE_KEY_FILE: keyFile, SOPS_AGE_KEY_CMD: command } = process.env;
    yield key ? this.from('SOPS_AGE_KEY', offline, () => Promise.resolve(Buffer.from(key))) : none('SOPS_AGE_KEY');
    if (!keyFile) yield none('SOPS_AGE_KEY_FILE');
    else if (keyFile.includes('AGE-SECRET-KEY-')) yield none('SOPS_AGE_KEY_FILE', 'holds a key instead of a path');
    else yield this.from(`SOPS_AGE_KEY_FILE=${keyFile}`, offline, () => readFile(keyFile));
    if (!command) yield none('SOPS_AGE_KEY_CMD');
    else if (offline) yield none('SOPS_AGE_KEY_CMD', 'not run offline');
    else {
      for (const recipient of recipients) {
        yield this.from('SOPS_AGE_KEY_CMD', offline, () => runKeyCommand(command, recipient), recipient);
      }
    }
    yield this.from(usualFile(), offline, () => readFile(usualFile()));
  }

  /** The public half of the operator's first key. Where there is none, it makes one, and says in which file. */
  async ownRecipient(): Promise<{ recipient: string; newFile?: string }> {
    const { generateX25519Identity, identityToRecipient } = await import('age-encryption');
    for await (const { identities } of this.search([''], false)) {
      const own = identities.find((each) => each.startsWith('AGE-SECRET-KEY-'));
      if (own !== undefined) return { recipient: await identityToRecipient(own) };
    }
    const { SOPS_AGE_KEY_FILE: named } = process.env;
    const newFile = named && !named.includes('AGE-SECRET-KEY-') ? named : usualFile();
    const identity = await generateX25519Identity();
    const recipient = await identityToRecipient(identity);
    await mkdir(dirname(newFile), { recursive: true, mode: 0o700 });
    // A file that exists is never replaced. It may hold a key that could not be read.
    await writeFile(newFile, `# public key: ${recipient}\n${identity}\n`, { mode: 0o600, flag: 'wx' }).catch(
      (error: unknown) => {
        if (!hasCode(error, 'EEXIST')) throw error;
        throw new ProvisioningError('secret_locked', `${newFile} holds no key that can be used`, {
          hint: 'Name the recipients: "secrets init age1…".',
        });
      },
    );
    return { recipient, newFile };
  }

  private from(place: string, offline: boolean, load: () => Promise<Buffer>, recipient = ''): Promise<AgeKeySource> {
    return this.read.get(JSON.stringify([place, offline, recipient]), () =>
      load()
        .then((content) => this.extract(place, content, offline))
        .catch((error: unknown) => none(place, describeFailure(error))),
    );
  }

  private async extract(place: string, content: Buffer, offline: boolean): Promise<AgeKeySource> {
    let text = decodeText(content) ?? content.toString();
    if (PROTECTED.test(text)) {
      const passphrase = offline ? undefined : await this.operator.askSecret(`Passphrase for ${place}`);
      if (passphrase === undefined) return none(place, 'needs a passphrase');
      const { Decrypter, armor } = await import('age-encryption');
      const decrypter = new Decrypter();
      decrypter.addPassphrase(passphrase);
      const encrypted = text.startsWith('age-') ? content : armor.decode(text);
      const opened = await decrypter.decrypt(encrypted, 'text').catch(() => undefined);
      if (opened === undefined) return none(place, 'wrong passphrase');
      text = opened;
    }
    const identities = text.replace(/^\s*#.*$/gm, '').match(/AGE-(SECRET-KEY|PLUGIN)-[A-Z0-9-]+/g) ?? [];
    for (const identity of identities) this.operator.mask(identity);
    return identities.length > 0 ? { place, identities } : none(place, 'holds no age key');
  }
}

function usualFile(): string {
  const usual = process.platform === 'darwin' ? 'Library/Application Support' : '.config';
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), usual), 'sops/age/keys.txt');
}

async function runKeyCommand(command: string, recipient: string): Promise<Buffer> {
  const { execa } = await import('execa');
  const [program = '', ...args] = splitWords(command);
  const env = { SOPS_AGE_RECIPIENT: recipient };
  const { stdout } = await execa(program, args, {
    env,
    stdin: 'ignore',
    stderr: 'ignore',
    encoding: 'buffer',
    stripFinalNewline: false,
  });
  return Buffer.from(stdout);
}

/** Splits a command as SOPS does: quotes and backslashes count, and nothing is expanded. */
function splitWords(command: string): string[] {
  const words = command.match(/(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\])+/gs) ?? [];
  return words.map((word) =>
    word.replace(
      /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/gs,
      (_all, single?: string, double?: string, escaped?: string) =>
        single ?? escaped ?? double?.replace(/\\(.)/gs, '$1') ?? '',
    ),
  );
}

/** Describes a failure without the error's own message, which may quote a key that the command printed. */
function describeFailure(error: unknown): string {
  if (hasCode(error, 'ENOENT')) return 'not found';
  const { exitCode, code } = error as { exitCode?: number; code?: string };
  return exitCode === undefined ? `unreadable${code ? `: ${code}` : ''}` : `exited with ${exitCode}`;
}
