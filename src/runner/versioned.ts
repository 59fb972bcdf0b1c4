import { ProvisioningError } from '../errors/error.js';
import { isTree } from '../load/tree.js';
import { parseJson } from '../text/json.js';
import { RECORD_FORMAT } from './record.js';
import type { Shape } from './shapes.js';

/** Reads a JSON line and the patches after it. Undefined where even the first line is torn, which leaves no record. */
export function parseVersioned<Kind>(lines: string[], fits: Shape, path: string): Kind | undefined {
  const parts = lines.map(parseJson).filter(isTree);
  if (parts.length === 0) return undefined;
  const whole = Object.fromEntries(parts.flatMap((part) => Object.entries(part)));
  if (whole.format === RECORD_FORMAT && fits(whole)) return whole as Kind;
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
