import { expect, test } from 'vitest';
import aws from '../../providers/aws/index.js';
import { describeWith } from '../support/programs.js';
import { ISOLATED_TIMEOUT_MS, isolationNeeds, runIsolated } from './isolated.js';

/** moto hands out addresses that look real. So it runs, with all that talks to it, where there is only loopback. */
describeWith([...isolationNeeds, 'moto_server'], 'AWS, in a network namespace', () => {
  test.each(['aws/contract', 'aws/kills', 'aws/command', 'aws/front'])(
    'passes %s.isolated.ts',
    { timeout: ISOLATED_TIMEOUT_MS },
    async (name) => {
      const { exitCode, all } = await runIsolated(name);
      expect(exitCode, all).toBe(0);
      expect(all).toMatch(/Tests +\d+ passed/);
    },
  );
});

test('objects offline to a load balancer that AWS cannot make', () => {
  const service = (port, path = '/') => ({ port, targetPort: port, health: { port, path } });
  const services = Array.from({ length: 50 }, (_, index) => service(index + 1));
  const spec = { name: 'front', isPublic: true, protect: false, services };
  const keys = (more) => aws.checkBalancer({ ...spec, ...more }, {}).map(({ key }) => key);
  expect(keys({})).toEqual([]);
  expect(keys({ plan: 'small' })).toEqual(['plan']);
  expect(keys({ services: [...services, service(51)] })).toEqual(['services']);
  expect(keys({ services: [service(80, '/'.repeat(1025))] })).toEqual(['services']);
});
