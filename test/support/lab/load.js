// node load.js URL: requests it until standard input closes, then prints a tally. The first line says that it has begun.
import { Agent, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

const MAX_REQUESTS = 200_000;
const deadline = Date.now() + 15 * 60_000;
const tally = { answers: {}, failures: [], wasStopped: false };
let sent = 0;
process.stdin.on('end', () => (tally.wasStopped = true)).resume();

function send(method, agent) {
  return new Promise((resolve, reject) => {
    const options = { method, agent, signal: AbortSignal.timeout(120_000) };
    request(process.argv[2], options, (response) => {
      response.toArray().then((chunks) => resolve({ status: response.statusCode, body: chunks.join('') }), reject);
    })
      .on('error', reject)
      .end(method === 'POST' ? 'payload' : undefined);
  });
}

async function keepSending(method, keepAlive) {
  const agent = new Agent({ keepAlive });
  while (!tally.wasStopped && sent++ < MAX_REQUESTS && Date.now() < deadline) {
    const { status, body } = await send(method, agent).catch((error) => ({ body: error.message }));
    if (status === 200) tally.answers[body] = (tally.answers[body] ?? 0) + 1;
    else tally.failures.push(`${method} ${status} ${body}`);
    await sleep(20);
  }
  agent.destroy();
}

process.stdout.write(`${(await send('GET', new Agent())).status}\n`);
await Promise.all(['GET', 'POST'].flatMap((method) => [keepSending(method, true), keepSending(method, false)]));
process.stdout.write(`${JSON.stringify(tally)}\n`);
process.stdin.destroy();
