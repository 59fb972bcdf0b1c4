import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

const MINUTE = 60_000;

// `npm test` runs these, and must stay under five minutes on two cores. `npm run test:thorough` runs the others.
const QUICK_FILES = [
  'test/{api,cli,docs,graph,render,report,runner,secrets,settings,unit}/**/*.test.ts',
  'test/install/{drift,modes,plan}.test.ts',
  'test/providers/{local*,cloud/*}.test.ts',
  'test/ssh/connection.test.ts',
  'test/workflows/run.test.ts',
];
const TIMEOUTS = { testTimeout: 3 * MINUTE, hookTimeout: 3 * MINUTE };

// These take long for their size. Vitest starts the largest files first, so they would run alone at the end.
const SLOW_FILES = [
  'bundles/ownership',
  'bundles/apply',
  'providers/aws',
  'compatibility/clouds',
  'membership/model',
  'load/limits',
  'remote/output',
  'install/descriptors',
  'system/kubernetes',
  'system/app',
  'system/backups',
  'system/first-app',
  'system/day-two',
  'system/etcd',
  'system/compatibility',
  'system/container-faults',
  'system/topology',
  'system/bundle',
];

class SlowFilesFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = ({ moduleId }) => SLOW_FILES.some((name) => moduleId.endsWith(`/test/${name}.test.ts`));
    const sorted = await super.sort(files);
    return [...sorted.filter(isSlow), ...sorted.filter((file) => !isSlow(file))];
  }
}

export default defineConfig({
  test: {
    globalSetup: 'test/support/global-setup.js',
    // The tests mostly wait for other processes, so even a small machine gains from several at once.
    maxWorkers: 3,
    sequence: { sequencer: SlowFilesFirst },
    projects: [
      { test: { name: 'quick', include: QUICK_FILES, ...TIMEOUTS } },
      {
        test: {
          name: 'thorough',
          include: ['test/**/*.test.ts'],
          exclude: [...QUICK_FILES, 'test/system/**', 'test/packaging/**', 'test/vm/**'],
          ...TIMEOUTS,
        },
      },
      {
        test: {
          name: 'packaging',
          include: ['test/packaging/**/*.test.ts'],
          globalSetup: 'test/packaging/global-setup.js',
          testTimeout: 10 * MINUTE,
          hookTimeout: 10 * MINUTE,
        },
      },
      {
        test: {
          name: 'system',
          include: ['test/system/**/*.test.ts'],
          // Each file waits for half of its time, as for a timer or a certificate.
          maxWorkers: 4,
          sequence: { groupOrder: 1 },
          testTimeout: 20 * MINUTE,
          hookTimeout: 20 * MINUTE,
        },
      },
      {
        test: {
          name: 'vm',
          include: ['test/vm/**/*.test.ts'],
          // An emulated guest needs a core to itself.
          maxWorkers: 1,
          sequence: { groupOrder: 2 },
          testTimeout: 40 * MINUTE,
          hookTimeout: 40 * MINUTE,
        },
      },
    ],
  },
});
