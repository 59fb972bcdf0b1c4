// Finds the file that a `secrets` command means, and opens or creates it.
import { dirname, join, resolve } from 'node:path';
import { Problems, refusal } from '../base/errors/problems.js';
import { configurationFor, creationRuleFor, splitRecipients } from '../config/secrets/sops/creation-rules.js';
import { Draft } from '../config/secrets/sops/draft.js';
import { mapKeys, parseSopsFile, readSopsFile, type SopsFile } from '../config/secrets/sops/file.js';
import { Identities } from '../config/secrets/sops/identities.js';
import { subtree, type SopsPath, type SopsTree } from '../config/secrets/sops/tree.js';
import { findDataKey } from '../config/secrets/sops/unlock.js';
import { secretSourcesOf, type SecretSources } from '../config/secrets/sources.js';
import { requireSettings } from '../config/settings/locate.js';
import { readSettings } from '../config/settings/read.js';
import { readSource } from '../config/yaml/source.js';
import { shortPath } from '../report/style.js';
import type { Call } from './call.js';
import { EditedFile } from './edited-file.js';

interface OpenOptions {
  /** Prefers the file that has this secret. */
  holding?: SopsPath;
  isNew?: boolean;
  mustExist?: boolean;
  /** True where only its recipients are wanted, which takes no key. */
  staysLocked?: boolean;
  /** For a new file. */
  recipients?: string[];
}

/** Mistakes elsewhere in the settings do not matter here. One may be the very secret that is missing. */
export function sourcesOf({ flags }: Call): SecretSources {
  if (flags.file !== undefined) return { files: [resolve(flags.file)] };
  const file = requireSettings(flags.infra);
  return secretSourcesOf(dirname(file), readSettings(readSource(file), new Problems(), []).settings);
}

export class SecretsFile {
  readonly name: string;
  /** What the operator should know, besides the result. */
  readonly notes: string[] = [];
  /** The recipient whose key has opened it. */
  opener: string | undefined;
  draft!: Draft;
  private readonly target: EditedFile;

  constructor(
    readonly path: string,
    private stored: SopsFile | undefined,
  ) {
    this.name = shortPath(path);
    this.target = new EditedFile(path);
  }

  get values(): SopsTree | undefined {
    return this.stored?.values;
  }

  get recipients(): string[] {
    return this.stored?.metadata.age.map(({ recipient }) => recipient) ?? [];
  }

  isInClear(path: SopsPath): boolean {
    return this.stored?.metadata.rule?.(mapKeys(path)) === false;
  }

  async setRecipients(recipients: string[], rotates: boolean): Promise<void> {
    const [other] = this.stored?.metadata.otherKeys ?? [];
    if (other !== undefined)
      throw refusal('not_supported', `${this.name} also has a key of the kind ${other}`, {
        hint: 'Use "sops rotate".',
      });
    await this.draft.setRecipients(recipients, rotates);
  }

  save(): void {
    const text = this.draft.encrypt();
    this.target.prepare(this.stored?.text.includes('\r\n') ? text.replaceAll('\n', '\r\n') : text);
    this.target.commit();
    this.stored = parseSopsFile(this.path, text);
  }
}

export async function openSecretsFile(call: Call, options: OpenOptions): Promise<SecretsFile> {
  const { files, commands = {}, folder = '.' } = sourcesOf(call);
  const { holding } = options;
  if (holding && Object.hasOwn(commands, holding[0] ?? ''))
    throw refusal('cannot_edit', `${holding[0]} comes from its command under secrets.commands, and from no file`);
  const holder = holding && files.findLast((each) => subtree(readSopsFile(each)?.values, holding));
  const path = holder ?? files.at(-1) ?? join(folder, 'secrets.sops.yaml');
  const stored = readSopsFile(path);
  const file = new SecretsFile(path, stored);
  if (stored && options.isNew) throw refusal('exists', `${file.name} exists already`);
  if (!stored && options.mustExist)
    throw refusal('secret_missing', `${file.name} does not exist`, { hint: '"provisioning secrets init" makes it.' });
  if (options.staysLocked) return file;

  const identities = new Identities(call.operator);
  if (!stored) {
    file.draft = await newDraft(file, identities, options.recipients ?? []);
    return file;
  }
  const { dataKey, recipient } = await findDataKey(stored, identities);
  file.opener = recipient;
  file.draft = Draft.open(stored, dataKey);
  return file;
}

/** Its recipients are those named, else those of .sops.yaml, else the operator's own key, which is made if need be. */
async function newDraft(file: SecretsFile, identities: Identities, named: string[]): Promise<Draft> {
  if (!/\.(ya?ml|json|env)$/.test(file.path))
    throw refusal('usage', `${file.name} must end in .yaml, .yml, .json or .env, by which sops tells its format`);
  const rule = creationRuleFor(file.path);
  if (rule?.unsupported !== undefined) {
    const hint = `Make the file with "sops edit ${file.name}".`;
    throw refusal('not_supported', `only sops can follow ${rule.unsupported} in ${rule.file}`, { hint });
  }
  const choices = [named, splitRecipients([process.env.SOPS_AGE_RECIPIENTS ?? '']), rule?.recipients ?? []];
  let recipients = choices.find(({ length }) => length > 0);
  if (!recipients) {
    const configuration = configurationFor(file.path);
    if (configuration !== undefined) {
      const hint = 'Add one, or name the keys: "provisioning secrets init age1…".';
      throw refusal('invalid_value', `${shortPath(configuration)} has no rule with a key for ${file.name}`, { hint });
    }
    const { recipient, newFile } = await identities.ownRecipient();
    if (newFile) file.notes.push(`Made your key in ${newFile}. Keep a copy of it: without it the secrets are lost.`);
    recipients = [recipient];
  }
  return Draft.create(file.path, recipients, rule?.options ?? {});
}
