export { ProvisioningError } from './errors/error.js';
export type * from './providers/provider.js';
