// The commands that read and write SOPS files. They need no other program, and no valid infra.
import { randomInt } from 'node:crypto';
import { Problems, refusal } from '../base/errors/problems.js';
import { decodeText } from '../base/text/decode.js';
import { oneLine } from '../base/text/printable.js';
import { asText } from '../config/references/deferred.js';
import { withoutLineEnd } from '../config/secrets/commands.js';
import { Secrets } from '../config/secrets/secrets.js';
import { creationRuleFor, splitRecipients } from '../config/secrets/sops/creation-rules.js';
import { withValue } from '../config/secrets/sops/set.js';
import { subtree, type SopsPath } from '../config/secrets/sops/tree.js';
import { parseReferences } from '../config/references/parse.js';
import type { Call, Command } from './call.js';
import { editInMemory } from './editor.js';
import { tableResult, type Result } from './result.js';
import { openSecretsFile, sourcesOf, type SecretsFile } from './secrets-file.js';

const ALPHABET = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789';
const USUAL_LENGTH = 32;

/** Reads a path as a reference has it, such as db.password or hosts["a.b"]. */
function pathOf({ args: [written = ''] }: Call): SopsPath {
  const text = `\${{ secrets${written.startsWith('[') ? '' : '.'}${written.replace(/^secrets\./, '')} }}`;
  const parsed = new Problems().attempt(() => parseReferences(text, () => undefined));
  const [path, other] = typeof parsed === 'object' ? parsed.parts : [];
  // The argument is not quoted, since it may be the secret itself.
  if (!Array.isArray(path) || other) throw refusal('usage', 'name the secret by its path, such as db.password');
  return path.slice(1);
}

function report(file: SecretsFile, isChanged: boolean, message: string): Result {
  const lines = [...file.notes, message].map(oneLine);
  return { data: { file: file.path, changed: isChanged, recipients: file.recipients }, text: () => lines };
}

export const init: Command = async (call) => {
  const file = await openSecretsFile(call, { isNew: true, recipients: splitRecipients(call.args) });
  file.save();
  return report(file, true, `Wrote ${file.name} for ${file.recipients.join(', ')}`);
};

export const set: Command = async (call) => {
  const path = pathOf(call);
  const input = await call.caller.readInput?.(`The value of ${path.join('.')}`);
  const text = decodeText(input ?? Buffer.alloc(0));
  if (text === undefined) throw refusal('usage', 'the value is not text', { hint: 'Store it as base64.' });
  const value = withoutLineEnd(text);
  if (value === '') throw refusal('usage', 'the value is empty', { hint: 'It is read from standard input.' });
  return store(await openSecretsFile(call, { holding: path }), path, value);
};

/** Leaves a secret that exists, so that a script can call it again. */
export const generate: Command = async (call) => {
  const path = pathOf(call);
  const file = await openSecretsFile(call, { holding: path });
  if (subtree(file.values, path) && !call.flags.force)
    return report(file, false, `${file.name} has ${path.join('.')} already. --force replaces it`);
  const characters = Array.from(
    { length: call.flags.length ?? USUAL_LENGTH },
    () => ALPHABET[randomInt(ALPHABET.length)],
  );
  return store(file, path, characters.join(''));
};

function store(file: SecretsFile, path: SopsPath, value: string): Result {
  const { draft } = file;
  const before = draft.text;
  draft.text = withValue(before, draft.format, path, value);
  if (draft.text === before) return report(file, false, `${path.join('.')} has that value already`);
  file.save();
  const note = file.isInClear(path) ? ", in the clear, as the file's rule says" : '';
  return report(file, true, `Set ${path.join('.')} in ${file.name}${note}`);
}

export const get: Command = async (call) => {
  const path = pathOf(call);
  // Nothing is masked, since showing the value is the point.
  const secrets = new Secrets(sourcesOf(call), { ...call.operator, mask: () => undefined });
  await secrets.unlock([path], { offline: false });
  const value = secrets.get(path);
  const line = asText(value).replace(/\n$/, '');
  return {
    data: { value },
    text: () => [],
    stream: async (write) => void (await write(call.flags.json ? [] : [line])),
  };
};

export const edit: Command = async (call) => {
  const file = await openSecretsFile(call, {});
  const { draft } = file;
  const before = draft.text;
  const ending = draft.format === 'dotenv' ? 'env' : draft.format;
  await editInMemory(call, `secrets.${ending}`, before, (text) => {
    draft.text = text;
    if (text !== before) file.save();
  });
  const isChanged = draft.text !== before;
  return report(file, isChanged, isChanged ? `Wrote ${file.name}` : `${file.name} is unchanged`);
};

export const recipients: Command = async (call) => {
  const [action, ...rest] = call.args;
  const named = splitRecipients(rest);
  const takesNames = action === 'add' || action === 'remove';
  const takesNothing = action === undefined || action === 'sync';
  const isValid = (takesNames && named.length > 0) || (takesNothing && named.length === 0);
  if (!isValid) throw refusal('usage', 'write "add KEY…", "remove KEY…" or "sync", or nothing for the list');
  const file = await openSecretsFile(call, { mustExist: true, staysLocked: action === undefined });
  const rule = creationRuleFor(file.path);
  const before = file.recipients;
  if (action === undefined) {
    const items = [...new Set([...before, ...(rule?.recipients ?? [])])].map((recipient) => ({
      recipient,
      in_file: before.includes(recipient),
      in_sops_yaml: rule ? rule.recipients.includes(recipient) : null,
    }));
    const note = (item: (typeof items)[number]): string => {
      if (!item.in_file) return 'only in .sops.yaml';
      return item.in_sops_yaml === false ? 'not in .sops.yaml' : '';
    };
    return tableResult(items, { RECIPIENT: 'recipient', NOTE: note });
  }
  if (action === 'sync' && (!rule || rule.unsupported))
    throw refusal(
      'usage',
      rule ? `only sops can follow ${rule.unsupported} in ${rule.file}` : `no .sops.yaml has a rule for ${file.name}`,
    );
  if (action === 'remove' && named.some((each) => !before.includes(each)))
    throw refusal('no_match', `not all of these are recipients of ${file.name}`, {
      hint: `They are ${before.join(', ')}.`,
    });
  let after =
    action === 'add' ? splitRecipients([...before, ...named]) : before.filter((each) => !named.includes(each));
  if (action === 'sync') after = rule?.recipients ?? [];
  return changeRecipients(call, file, after, rule?.recipients ?? after);
};

async function changeRecipients(call: Call, file: SecretsFile, after: string[], configured: string[]): Promise<Result> {
  const sameAs = (others: string[]): boolean => after.toSorted().join() === others.toSorted().join();
  if (after.length === 0) throw refusal('usage', 'a file needs at least one recipient');
  if (sameAs(file.recipients)) return report(file, false, `${file.name} has these recipients already`);
  const rotates = file.recipients.some((each) => !after.includes(each));
  if (!after.includes(file.opener ?? '') && !call.flags.yes)
    throw refusal('needs_confirmation', `this would remove your own key from ${file.name}`, {
      hint: '--yes confirms it.',
    });
  await file.setRecipients(after, rotates);
  file.save();
  if (!sameAs(configured))
    call.operator.warn('.sops.yaml names other recipients. Change it too, or "sync" will undo this');
  if (rotates)
    file.notes.push(
      'The data key is new. A removed key still opens the earlier versions in git, so change the secrets too.',
    );
  return report(file, true, `${file.name} is now for ${after.join(', ')}`);
}
