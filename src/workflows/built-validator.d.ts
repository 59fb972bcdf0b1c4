// Describes build/workflow-validator.js, which scripts/schemas.js writes.
import type { Validator } from '../load/schema.js';

export const workflow: Validator;
