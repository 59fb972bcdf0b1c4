// What a stand-in's proxy does with real connections. Targets are servers in this process, each at a loopback address.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../support/ports.js';

export const eventually = (read) => expect.poll(read, { timeout: 60_000, interval: 100 });

async function listen(server, port, address) {
  await once(server.listen(port, address), 'listening');
  onTestFinished(() => void server.close());
}

/** Each greets with its id, and then echoes. Its page for health checks answers with `status`. */
export async function startTargets(...ids) {
  const subnet = `127.${[...randomBytes(2)].map((byte) => byte || 1).join('.')}`;
  const targets = [];
  const [targetPort, healthPort] = [await freePort(), await freePort()];
  for (const [index, id] of ids.entries()) {
    const address = `${subnet}.${index + 1}`;
    const each = { target: { id, address }, status: 200, asked: new Set() };
    each.server = createServer((socket) => {
      socket.on('error', () => undefined).write(id);
      socket.pipe(socket);
    });
    const page = createHttpServer(({ url }, reply) => (each.asked.add(url), reply.writeHead(each.status).end()));
    await listen(each.server, targetPort, address);
    await listen(page, healthPort, address);
    targets.push(each);
  }
  return { targets, targetPort, healthPort };
}

/** `greeting` is undefined if the balancer closes the connection instead. */
async function call({ host, port }) {
  const socket = connect({ host, port }).on('error', () => undefined);
  onTestFinished(() => void socket.destroy());
  const greeting = await new Promise((resolve) => {
    socket.once('data', (data) => (socket.pause(), resolve(String(data)))).once('close', () => resolve(undefined));
  });
  const echo = async (text) => String((await once(socket.resume().end(text), 'data'))[0]);
  return { socket, greeting, echo };
}

export async function greetings(endpoint, count) {
  const all = [];
  while (all.length < count) {
    const { socket, greeting } = await call(endpoint);
    all.push(greeting);
    socket.destroy();
  }
  return all;
}

/** `newProxy` gives `put(services)`, `add`, `remove`, `healthy()`, which has ids, and `endpoint(port)`. */
export function trafficContract(newProxy) {
  async function start(ids, health = ({ targetPort }) => ({ port: targetPort })) {
    const [proxy, started] = await Promise.all([newProxy(), startTargets(...ids)]);
    const service = { port: 8080, targetPort: started.targetPort, health: health(started) };
    await proxy.put([service]);
    for (const { target } of started.targets) await proxy.add(target);
    const untilHealthy = (...wanted) => eventually(async () => (await proxy.healthy()).toSorted()).toEqual(wanted);
    await untilHealthy(...ids);
    return { ...started, proxy, service, untilHealthy, endpoint: await proxy.endpoint(8080) };
  }

  test('takes turns, and passes over a target that refuses, before and after its check fails', async () => {
    const { targets, endpoint, untilHealthy } = await start(['a', 'b', 'c']);
    const round = await greetings(endpoint, 3);
    expect(round.toSorted()).toEqual(['a', 'b', 'c']);
    expect(await greetings(endpoint, 3)).toEqual(round);

    targets[1].server.close();
    expect(new Set(await greetings(endpoint, 4))).toEqual(new Set(['a', 'c']));
    await untilHealthy('a', 'c');
    expect((await greetings(endpoint, 4)).toSorted()).toEqual(['a', 'a', 'c', 'c']);
  });

  test('sends nothing to a target whose page fails, until it recovers', async () => {
    const health = ({ healthPort }) => ({ port: healthPort, path: '/up?of=é b\r\n%41' });
    const { targets, endpoint, untilHealthy } = await start(['a', 'b'], health);
    const [a, b] = targets;
    expect([...a.asked]).toEqual(['/up?of=%C3%A9%20b%0D%0A%41']);
    a.status = 400;
    b.status = 302;
    await untilHealthy('b');
    expect(await greetings(endpoint, 3)).toEqual(['b', 'b', 'b']);
    a.status = 200;
    b.status = 503;
    await untilHealthy('a');
    expect(await greetings(endpoint, 3)).toEqual(['a', 'a', 'a']);
  });

  test('keeps open connections, and refuses no new one, while targets and services change', async () => {
    const { proxy, targets, service, healthPort, endpoint } = await start(['a', 'b']);
    const open = [await call(endpoint), await call(endpoint)];
    const seen = new Set();
    let isChanging = true;
    const load = (async () => {
      while (isChanging) seen.add(...(await greetings(endpoint, 1)));
    })();
    const other = { ...service, port: 8081 };
    await proxy.put([{ ...service, health: { port: healthPort, path: '/' } }, other]);
    await proxy.remove(targets[0].target);
    isChanging = false;
    await load;
    expect(seen).not.toContain(undefined);
    expect(await greetings(endpoint, 3)).toEqual(['b', 'b', 'b']);

    await proxy.put([other]);
    expect(await greetings(endpoint, 1)).toEqual([undefined]);
    const second = await proxy.endpoint(8081);
    await eventually(() => greetings(second, 1)).toEqual(['b']);
    await proxy.remove({ address: targets[1].target.address });
    expect(await greetings(second, 1)).toEqual([undefined]);
    expect(await Promise.all(open.map(({ greeting, echo }) => echo(greeting)))).toEqual(
      expect.arrayContaining(['a', 'b']),
    );
  });

  test('carries every byte to a client that reads late and has stopped sending, and serves others meanwhile', async () => {
    const { endpoint } = await start(['a']);
    const sent = randomBytes(24 << 20);
    const { socket } = await call(endpoint);
    socket.end(sent);
    const broken = await call(endpoint);
    broken.socket.write(sent.subarray(0, 1 << 20));
    broken.socket.resetAndDestroy();
    expect(await greetings(endpoint, 2)).toEqual(['a', 'a']);
    expect((await buffer(socket)).equals(sent)).toBe(true);
  });
}
