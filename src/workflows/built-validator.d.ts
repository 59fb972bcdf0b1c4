// Describes build/workflow-validator.js, which scripts/schemas.js writes.
import type { Validator } from '../config/yaml/schema.js';

export const workflow: Validator;
