import type { AccountSettings } from '../../schemas/source/account.js';
import type { BalancerObjection, BalancerService, BalancerSpec } from '../../src/providers/balancers.js';

const LONGEST_URL = 255;

/** A URL with no host is how a check goes to another port than the traffic. */
export function healthUrl({ targetPort, health: { port, path } }: BalancerService): string {
  if (path === undefined) return '/';
  return port === targetPort ? path : `http://:${port}${path}`;
}

export function checkBalancer({ services }: BalancerSpec, { network }: AccountSettings): BalancerObjection[] {
  const objections: BalancerObjection[] = [];
  if (!network) {
    const message = 'A load balancer at UpCloud reaches its targets over a private network';
    objections.push({ key: 'provider', message, hint: 'Give the account a `network`.' });
  }
  for (const service of services) {
    const { port, targetPort, health } = service;
    if (health.path === undefined && health.port !== targetPort) {
      const message = `At UpCloud only an HTTP check can go to another port than the traffic, as that of port ${port} does`;
      objections.push({ key: 'services', message, hint: `Give the check a path, or check port ${targetPort}.` });
    }
    const excess = healthUrl(service).length - LONGEST_URL;
    if (excess > 0) {
      const message = `At UpCloud the path of port ${port}'s check has at most ${health.path!.length - excess} characters`;
      objections.push({ key: 'services', message });
    }
  }
  return objections;
}
