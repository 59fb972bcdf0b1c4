import { expect, test } from 'vitest';
import { describeWith } from '../support/programs.js';
import { ISOLATED_TIMEOUT_MS, isolationNeeds, runIsolated } from './isolated.js';

/** moto hands out addresses that look real. So it runs, with all that talks to it, where there is only loopback. */
describeWith([...isolationNeeds, 'moto_server'], 'AWS, in a network namespace', () => {
  test.each(['aws/contract', 'aws/kills', 'aws/command'])(
    'passes %s.isolated.ts',
    { timeout: ISOLATED_TIMEOUT_MS },
    async (name) => {
      const { exitCode, all } = await runIsolated(name);
      expect(exitCode, all).toBe(0);
      expect(all).toMatch(/Tests +\d+ passed/);
    },
  );
});
