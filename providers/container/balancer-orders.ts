// The words in which balancer.pl takes orders and tells its state.
import type { Balancer, BalancerService, BalancerSpec, BalancerTarget } from '../../src/providers/balancers.js';
import { requestPath } from '../../src/providers/stand-in.js';

export type State = Pick<Balancer, 'protect' | 'services' | 'targets' | 'isUnfinished'>;

export function putOrder({ protect, services }: Pick<BalancerSpec, 'protect' | 'services'>): string {
  const words = services.map(({ port, targetPort, health }) => {
    const paths = health.path === undefined ? [] : [requestPath(health.path), health.path];
    return toWord([port, targetPort, health.port, ...paths]);
  });
  return ['put', protect, ...words].join(' ');
}

export function targetOrder(verb: 'add' | 'remove', { id = '', address = '' }: BalancerTarget): string {
  return `${verb} ${toWord([id, address])}`;
}

/** The text is empty for a balancer that has not had its first order. */
export function parseState(text: string): State {
  const lines = text.split('\n').map((line) => line.split(' '));
  const all = (kind: string): string[] => lines.flatMap(([first, word = '']) => (first === kind ? word : []));
  const targets = all('target').map((word) => {
    const [id, address] = fromWord(word);
    return { id, address, isHealthy: all('healthy').includes(word) };
  });
  const [protect] = all('protect');
  return { protect: protect === 'true', services: all('service').map(toService), targets, isUnfinished: !protect };
}

function toService(word: string): BalancerService {
  const [port, targetPort, healthPort, , path] = fromWord(word);
  const health = { port: Number(healthPort), ...(path !== undefined && { path }) };
  return { port: Number(port), targetPort: Number(targetPort), health };
}

const toWord = (fields: (string | number)[]): string => fields.map(encodeURIComponent).join(',');

const fromWord = (word: string): string[] => word.split(',').map(decodeURIComponent);
