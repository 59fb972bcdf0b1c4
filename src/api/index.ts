export type { Settings } from '../../schemas/source/settings.js';
export { apply, destroy, plan, validate } from './infra.js';
export type * from './types.js';
export { renderBundle, type RenderOptions } from '../bundles/api.js';
export { defineBundle, type BundleDefinition, type ResourceDefinition } from '../bundles/definition.js';
export type { OpenValue, RenderedObject, Rendering } from '../bundles/render.js';
export { ProvisioningError } from '../base/errors/error.js';
export { Refusal } from '../base/errors/problems.js';
export type * from '../providers/provider.js';
export type {
  Balancer,
  BalancerObjection,
  Balancers,
  BalancerService,
  BalancerSpec,
  BalancerTarget,
} from '../providers/balancers.js';
export type { ListedRecordSet, RecordSet, Zones } from '../providers/zones.js';
