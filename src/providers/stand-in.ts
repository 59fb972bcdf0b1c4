// What the load balancers of `local`, `container` and `qemu` share.
import { ProvisioningError } from '../base/errors/error.js';

/** The path of a health check, with everything escaped that a request line cannot hold. */
export function requestPath(path: string): string {
  return path.replace(/[^!-~]+/g, (text) => Buffer.from(text).toString('hex').toUpperCase().replace(/../g, '%$&'));
}

export function balancerMissing(name: string): ProvisioningError {
  return new ProvisioningError('balancer_missing', `the load balancer ${name} no longer exists`);
}
