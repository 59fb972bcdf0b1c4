import { bundleForms } from '#bundle-schemas';
import type { FormName } from '../../../schemas/source/bundle-forms.js';
import { ProvisioningError } from '../../base/errors/error.js';
import { didYouMean } from '../../base/errors/suggest.js';
import { coerce } from '../../config/yaml/coerce.js';
import { positionOf, type Tree } from '../../config/yaml/tree.js';
import { asText, Deferred } from '../../config/references/deferred.js';
import type { Resource } from '../bundle.js';

const SHORT_KINDS = Object.keys(bundleForms).filter((form) => /^[A-Z]/.test(form));

/** Which schema an entry of `resources` must fit. */
export function formOf(key: string, entry: Tree, locate: Resource['locate']): FormName {
  if (coerce({ type: 'boolean' }, entry.external) === true) return 'external';
  if (entry.external instanceof Deferred) {
    throw new ProvisioningError('invalid_reference', '"external" must be known at once', { position: locate() });
  }
  const named = (['bundle', 'object', 'file'] as const).find((form) => form in entry);
  if (named && !('kind' in entry)) return named;
  const kind = asText(entry.kind ?? null);
  if (SHORT_KINDS.includes(kind)) return kind as FormName;
  if (kind === '') {
    const message = `resources.${key} needs one of the keys "kind", "object", "file" or "bundle"`;
    throw new ProvisioningError('invalid_value', message, { position: locate() });
  }
  const near = didYouMean(kind, SHORT_KINDS);
  throw new ProvisioningError('invalid_value', `the kind ${kind} has no short form`, {
    position: positionOf(entry, 'kind'),
    hint: `${near ? `${near} ` : ''}Any other kind goes under "object", in full.`,
  });
}
