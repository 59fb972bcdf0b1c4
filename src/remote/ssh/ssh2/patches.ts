// Patches ssh2's private handlers. No other file does, and this is why package.json pins its version.
//
// Most of the patches are for speed. A round trip is about a twelfth of `npm run bench -- latency`.
import type { Duplex } from 'node:stream';
import type { Client } from 'ssh2';
import type { Login } from './login.js';

type Handler = (protocol: Protocol, ...details: unknown[]) => void;

type LoginMessage = 'EXT_INFO' | 'SERVICE_ACCEPT' | 'USERAUTH_PK_OK' | 'USERAUTH_FAILURE' | 'GLOBAL_REQUEST';

interface Protocol {
  _handlers: Record<LoginMessage, Handler>;
  _onWrite: (data: Buffer) => void;
  start: () => void;
  authPK: (user: string, key: unknown, algorithm: unknown, sign?: unknown) => void;
  requestFailure(): void;
}

interface Internals {
  _protocol: Protocol;
}

/** Speed: sends all that is written in one tick together. ssh2 writes each packet in three pieces. */
export function gatherWrites(client: Client, socket: Duplex): void {
  const protocol = (client as unknown as Internals)._protocol;
  const write = protocol._onWrite;
  protocol._onWrite = (data) => {
    if (!socket.writableCorked) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    write(data);
  };
}

/** Speed: greets the server at once. ssh2 would first wait for its WebAssembly cipher, which takes about 50 ms. */
export function greetAtOnce(client: Client): void {
  const protocol = (client as unknown as Internals)._protocol;
  protocol.start();
  protocol.start = () => undefined;
}

/** Call this right after the client's `connect`, as the other patches. */
export function patchLogin(client: Client, login: Login): void {
  const protocol = (client as unknown as Internals)._protocol;
  const handlers = protocol._handlers;
  const { EXT_INFO, SERVICE_ACCEPT, USERAUTH_FAILURE } = handlers;

  // Speed: start the login on EXT_INFO, the last message of the handshake, and do not wait for SERVICE_ACCEPT.
  let hasStarted = false;
  const startLogin = (): void => {
    if (hasStarted) return;
    hasStarted = true;
    SERVICE_ACCEPT(protocol, 'ssh-userauth');
  };
  handlers.SERVICE_ACCEPT = startLogin;
  handlers.EXT_INFO = (...details) => {
    EXT_INFO(...details);
    startLogin();
  };

  // Speed: send a signature without first asking whether the key would do. RFC 4252, section 7, allows that.
  const authPK = protocol.authPK.bind(protocol);
  protocol.authPK = (user, key, algorithm, sign) => {
    if (sign === undefined && login.signsAtOnce()) handlers.USERAUTH_PK_OK(protocol);
    else authPK(user, key, algorithm, sign);
  };

  // For error messages: note which methods the server still takes. ssh2 does not report that after an agent's key.
  handlers.USERAUTH_FAILURE = (_protocol, methods, wasPartial) => {
    login.refused(methods as string[], wasPartial === true);
    USERAUTH_FAILURE(protocol, methods, wasPartial);
  };

  // Ignore the server's list of its other host keys. ssh2 would have the server sign with each, and nothing uses that.
  handlers.GLOBAL_REQUEST = (_protocol, _name, wantsReply) => {
    if (wantsReply) protocol.requestFailure();
  };
}
