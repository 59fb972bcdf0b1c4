// All that reaches into ssh2's private parts is here, and is why package.json pins its version.
import type { Client } from 'ssh2';
import type { Login } from './login.js';

type Handler = (protocol: Protocol, ...details: unknown[]) => void;

interface Protocol {
  _handlers: Record<'EXT_INFO' | 'SERVICE_ACCEPT' | 'USERAUTH_PK_OK' | 'USERAUTH_FAILURE' | 'GLOBAL_REQUEST', Handler>;
  authPK: (user: string, key: unknown, algorithm: unknown, sign?: unknown) => void;
  requestFailure(): void;
}

/** Saves two round trips of a login, and some work on both sides. For a client whose `connect` was just called. */
export function takeShortcuts(client: Client, login: Login): void {
  const protocol = (client as unknown as { _protocol: Protocol })._protocol;
  const handlers = protocol._handlers;
  const { EXT_INFO, SERVICE_ACCEPT, USERAUTH_FAILURE } = handlers;

  // The login follows the request for the service without waiting. EXT_INFO ends the server's half of the handshake.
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

  // RFC 4252, section 7: a client may send a signature without first asking whether the key would do.
  const authPK = protocol.authPK.bind(protocol);
  protocol.authPK = (user, key, algorithm, sign) => {
    if (sign === undefined && login.signsUnasked()) handlers.USERAUTH_PK_OK(protocol);
    else authPK(user, key, algorithm, sign);
  };

  // After an agent's key, ssh2 does not pass on what the server would take instead.
  handlers.USERAUTH_FAILURE = (_protocol, methods, wasPartial) => {
    login.refused(methods as string[], wasPartial === true);
    USERAUTH_FAILURE(protocol, methods, wasPartial);
  };

  // ssh2 would have the server sign with each of its host keys, for an event that nothing here listens to.
  handlers.GLOBAL_REQUEST = (_protocol, _name, wantsReply) => {
    if (wantsReply) protocol.requestFailure();
  };
}
