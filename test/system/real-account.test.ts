import { randomBytes } from 'node:crypto';
import { describe, onTestFinished, test } from 'vitest';
import { featureContract } from '../providers/contract/features.js';
import { lifecycleContract } from '../providers/contract/lifecycle.js';
import { makeWorld } from '../providers/contract/world.js';

// This makes servers that cost money, so only the variable below turns it on. See docs/concepts/providers.md.
const account = process.env.PROVISIONING_TEST_ACCOUNT;

if (!account) test.skip('the provider contract, on a real account (needs PROVISIONING_TEST_ACCOUNT)');
else {
  const { type, sample, other } = JSON.parse(account);
  const newWorld = () => {
    const world = makeWorld({ type, sample, infraName: `contract-${randomBytes(4).toString('hex')}` });
    onTestFinished(() => world.destroy({ deleteVolumes: true }));
    return world;
  };
  describe(`the provider contract, on a real account at ${type}`, () => {
    lifecycleContract(newWorld);
    featureContract(newWorld, { type, other });
  });
}
