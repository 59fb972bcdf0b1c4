export type { Settings } from '../schemas/source/settings.js';
export { apply, destroy, plan, validate } from './api/infra.js';
export type * from './api/types.js';
export { renderBundle, type RenderOptions } from './bundles/api.js';
export { defineBundle, type BundleDefinition, type ResourceDefinition } from './bundles/definition.js';
export type { OpenValue, RenderedObject, Rendering } from './bundles/render.js';
export { ProvisioningError } from './errors/error.js';
export { Refusal } from './errors/problems.js';
export type * from './providers/provider.js';
