import { ProvisioningError } from '../../base/errors/error.js';
import { isTree } from '../../config/yaml/tree.js';
import { parseJson } from '../../base/text/json.js';
import { RECORD_FORMAT } from './record.js';

/** Merges a JSON line with the patches after it. Lines that a crash cut short are skipped; undefined if none is left. */
export function parseVersioned<Kind>(
  lines: string[],
  isValid: (value: unknown) => boolean,
  path: string,
): Kind | undefined {
  const parts = lines.map(parseJson).filter(isTree);
  if (parts.length === 0) return undefined;
  const whole = Object.fromEntries(parts.flatMap((part) => Object.entries(part)));
  if (whole.format === RECORD_FORMAT && isValid(whole)) return whole as Kind;
  if (typeof whole.format === 'number' && whole.format > RECORD_FORMAT) {
    throw new ProvisioningError('newer_record', `the record ${path} was written by a newer provisioning`, {
      hint: 'Upgrade, and set required_version so that everyone does.',
    });
  }
  throw damagedRecord(path);
}

export function damagedRecord(path: string): ProvisioningError {
  return new ProvisioningError('damaged_record', `the record ${path} is damaged`, {
    hint: 'Restore it, or remove its folder to have the package installed afresh.',
  });
}
