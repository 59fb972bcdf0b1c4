// Balancers and zones are in one file, so that moto starts once.
import { beforeEach } from 'vitest';
import './balancers.js';
import './zones.js';

/** On moto these take more than a minute together. The other clouds always run them. */
const SLOW = [
  /^a (new balancer|change of \w+) that is killed at any write is finished/,
  /^a deletion that is killed/,
  /^a balancer gets through its life when every request (is throttled|meets a server error)/,
  /^keeps a private balancer apart/,
];

beforeEach(({ task, skip }) => {
  if (!process.env.PROVISIONING_TEST_ALL && SLOW.some((name) => name.test(task.name)))
    skip('PROVISIONING_TEST_ALL=1 runs it');
});
