import { defineConfig } from 'vitest/config';

// isolated.ts runs this inside a network namespace.
export default defineConfig({
  test: {
    include: ['test/providers/**/*.isolated.ts'],
    testTimeout: 15 * 60_000,
    hookTimeout: 3 * 60_000,
    env: {
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_CONFIG_FILE: '/dev/null',
      AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
      AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
    },
  },
});
