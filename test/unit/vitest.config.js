// For `npm run test:unit`. These tests need no build and no server, so they skip the global setup.
import { defineConfig } from 'vitest/config';

export default defineConfig({ test: { include: ['test/unit/**/*.test.ts'], pool: 'threads', isolate: false } });
