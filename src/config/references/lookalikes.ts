// Finds texts that were meant as references, and are written as in Ansible or a shell.
import { basename } from 'node:path';
import { entriesOf, positionOf } from '../yaml/tree.js';

const LOOKALIKE = /(?:(?<!\$)\{\{|\$\{(?!\{)) *((?:secrets|env|servers|clusters)\.[\w.-]+) *\}\}?/;

/** The reference that this text most likely means, as a hint. */
export function referenceHint(text: string): string | undefined {
  const [, path] = LOOKALIKE.exec(text) ?? [];
  return path && `Did you mean \${{ ${path} }}?`;
}

/** They are only warnings, since such a text may be meant for another program's templates. */
export function lookalikeWarnings(container: unknown): string[] {
  return entriesOf(container).flatMap(([key, value]) => {
    if (typeof value !== 'string') return lookalikeWarnings(value);
    const hint = referenceHint(value);
    if (!hint) return [];
    const { file = '', line } = positionOf(container, key) ?? {};
    return `${basename(file)}:${line}: this is plain text, and no reference. ${hint}`;
  });
}
