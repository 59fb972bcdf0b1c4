// Describes build/bundle-schemas.js, which scripts/schemas.js writes.
import type { FormName } from '../../schemas/source/bundle-forms.js';
import type { Schema } from '../config/yaml/schema.js';

export const bundleFile: Schema;
export const bundleForms: Record<FormName, Schema>;
/** See scripts/kubernetes-schemas.js. */
export const kubernetes: { kinds: Record<string, string>; types: Record<string, object> };
