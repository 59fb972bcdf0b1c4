import { appendFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { waitUntil } from '../support/infra.js';
import { progressOf } from '../workflows/support.js';
import { servicedInfra } from './support.js';

/** Serves ~/journal, where the cursor of an entry is its line number. */
const JOURNALCTL = `
while [ $# -gt 0 ]; do
  case $1 in
    -n) exec tail -n "$2" "$HOME/journal" ;;
    --after-cursor) exec tail -n "+$(($2 + 1))" "$HOME/journal" ;;
  esac
  shift
done
cat "$HOME/journal"`;

test('service logs merges by time, and -f goes on with every server without a gap or a repeat', async () => {
  const infra = servicedInfra(['a', 'b']);
  infra.standIn('journalctl', JOURNALCTL);
  await infra.ok('apply');
  const counts = { a: 0, b: 0 };
  const log = (hostname, second) => {
    const entry = {
      __CURSOR: `${++counts[hostname]}`,
      __REALTIME_TIMESTAMP: `${second}000000`,
      MESSAGE: `at ${second}`,
    };
    appendFileSync(infra.on(hostname, 'journal'), `${JSON.stringify(entry)}\n`);
    return `1970-01-01T00:00:0${second}.000Z [${hostname} app] at ${second}`;
  };
  const expected = [log('a', 1), log('b', 2), log('a', 3), log('b', 4), log('a', 5)].slice(1);

  const following = infra.run('service logs app -f --lines 2');
  const printed = progressOf(following, 'stdout');
  const caughtUp = () => waitUntil(() => printed().includes(expected.at(-1)));
  await caughtUp();
  expected.push(log('b', 6));
  await caughtUp();

  // A server that is down holds up no other, and what it logged meanwhile comes once it is back.
  await infra.ok('server stop b');
  const missed = log('b', 7);
  expected.push(log('a', 8));
  await caughtUp();
  await infra.ok('server start b');
  expected.push(missed);
  await caughtUp();
  following.kill('SIGINT');
  expect(await following).toMatchObject({ exitCode: 130, stdout: expected.join('\n') });
});
