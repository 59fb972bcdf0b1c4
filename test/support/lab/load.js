// node load.js URL [OPTIONS]: requests it until standard input closes, then prints a tally. The first line says that it
// has begun. OPTIONS is JSON: `addresses` to use in turn for the URL's name, or a `nameServer` to ask, the `root` file for HTTPS, and `isSlow`,
// which also keeps a request to /slow and a WebSocket at /socket going. `pauseMs` is each client's rest between requests.
import { randomBytes } from 'node:crypto';
import { Resolver } from 'node:dns/promises';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';

const url = new URL(process.argv[2]);
const {
  addresses,
  nameServer,
  root,
  isSlow,
  pauseMs = url.protocol === 'https:' ? 100 : 20,
} = JSON.parse(process.argv[3] ?? '{}');
const { Agent, request } = await import(`node:${url.protocol.slice(0, -1)}`);
const resolver = new Resolver();
if (nameServer) resolver.setServers([nameServer]);
let connections = 0;
let answer = { addresses, until: addresses ? Infinity : 0 };

/** Keeps the name server's answer for as long as its TTL allows, as a client's resolver does. */
async function nextAddress() {
  if (Date.now() >= answer.until) {
    const records = await resolver.resolve4(url.hostname, { ttl: true });
    answer = { addresses: records.map(({ address }) => address), until: Date.now() + records[0].ttl * 1000 };
  }
  return [{ address: answer.addresses[connections++ % answer.addresses.length], family: 4 }];
}

const connection = {
  secureContext: root && createSecureContext({ ca: readFileSync(root) }),
  lookup: (addresses || nameServer) && ((_name, _options, done) => nextAddress().then((all) => done(null, all), done)),
};

const MAX_REQUESTS = 200_000;
const UPGRADE = {
  Connection: 'Upgrade',
  Upgrade: 'websocket',
  'Sec-WebSocket-Version': '13',
  'Sec-WebSocket-Key': randomBytes(16).toString('base64'),
};
const deadline = Date.now() + 15 * 60_000;
const tally = { answers: {}, failures: [], wasStopped: false };
let sent = 0;
process.stdin.on('end', () => (tally.wasStopped = true)).resume();

function send(method, agent, path = url.pathname) {
  return new Promise((resolve, reject) => {
    const headers = path === '/socket' ? UPGRADE : {};
    const options = { ...connection, method, agent, path, headers, signal: AbortSignal.timeout(120_000) };
    request(url, options, (response) => {
      response.toArray().then((chunks) => resolve({ status: response.statusCode, body: chunks.join('') }), reject);
    })
      .on('upgrade', (_response, socket, head) => readSocket(socket, head).then(resolve, reject))
      .on('error', reject)
      .end(method === 'POST' ? 'payload' : undefined);
  });
}

/** A WebSocket has succeeded if it lasts until the app's closing frame. */
async function readSocket(socket, head) {
  const frames = Buffer.concat([head, ...(await socket.toArray())]).toString('latin1');
  return frames.endsWith('tick\x88\0') ? { status: 200, body: 'socket' } : { body: `a socket was cut: ${frames}` };
}

async function keepSending(method, keepAlive, path) {
  const agent = new Agent({ keepAlive });
  while (!tally.wasStopped && sent++ < MAX_REQUESTS && Date.now() < deadline) {
    const { status, body } = await send(method, agent, path).catch((error) => ({ body: error.message }));
    if (status === 200) tally.answers[body] = (tally.answers[body] ?? 0) + 1;
    else tally.failures.push(`${method} ${status} ${body}`);
    await sleep(pauseMs);
  }
  agent.destroy();
}

process.stdout.write(`${(await send('GET', new Agent())).status}\n`);
await Promise.all([
  ...['GET', 'POST'].flatMap((method) => [keepSending(method, true), keepSending(method, false)]),
  // Two of each, so that with two addresses both always have one.
  ...(isSlow ? [0, 1].flatMap(() => [keepSending('POST', true, '/slow'), keepSending('GET', false, '/socket')]) : []),
]);
process.stdout.write(`${JSON.stringify(tally)}\n`);
process.stdin.destroy();
