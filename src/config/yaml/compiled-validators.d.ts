// Describes build/validators.js, which scripts/schemas.js writes.
import type { Validator } from './schema.js';

export const settings: Validator;
export const manifest: Validator;
export const classFile: Validator;
export const jobRecord: Validator;
export const installRecord: Validator;
export const roster: Validator;
export const kept: Validator;
export const apiOptions: Validator;
