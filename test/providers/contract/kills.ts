import { expect, test } from 'vitest';
import { expectConverged, full, settings } from './converged.js';
import { simulate } from './world.js';

// Each of these is dozens of runs.
const LONG = { timeout: 20 * 60_000 };

/** Kill it at any moment: the same command, run again, finishes the job. */
export function killContract(Simulator) {
  const { type, other } = Simulator;

  /**
   * Runs `command` in a new world for each of its requests, and kills it as that request is carried out.
   * A kill at a read differs from one at the write before it only in timing, so the slowest cases leave those out.
   */
  async function killAtEachRequest({ before, command, after, writesOnly = type === 'aws' }) {
    for (let fatal = 1; ; fatal++) {
      const world = await simulate(Simulator);
      await before?.(world);
      const stop = new AbortController();
      let count = 0;
      world.sim.intercept = ({ isWrite }) =>
        (isWrite || !writesOnly) && ++count === fatal ? (stop.abort(), 'lose') : undefined;
      await command(world, { settings, stop }).catch((error) => {
        if (!stop.signal.aborted) throw error;
      });
      world.sim.intercept = undefined;
      if (!stop.signal.aborted) return expect(fatal).toBeGreaterThan(3);
      try {
        await command(world, { settings });
        await after(world);
      } catch (error) {
        throw new Error(`After a kill at request ${fatal}: ${error.message}`, { cause: error });
      }
    }
  }

  test('a create that is killed at any request is finished by the next run', LONG, () =>
    killAtEachRequest({
      command: (world, options) => world.apply([full(world)], options),
      after: (world) => expectConverged(world, [full(world)]),
    }),
  );

  test('a resize that is killed at any write is finished by the next run', LONG, () => {
    const changed = (world) => full(world, { plan: other.plan, ports: [22, 443] });
    return killAtEachRequest({
      writesOnly: true,
      before: (world) => world.apply([full(world)], { settings }),
      command: (world, options) => world.apply([changed(world)], options),
      after: (world) => expectConverged(world, [changed(world)]),
    });
  });

  test('a destroy that is killed at any request is finished by the next run', LONG, () =>
    killAtEachRequest({
      before: (world) => world.apply([full(world)], { settings }),
      command: (world, options) => world.destroy({ ...options, deleteVolumes: true }),
      after: async (world) => expect(await world.sim.leftovers()).toEqual([]),
    }),
  );
}
