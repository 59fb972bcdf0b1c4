import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import ssh2, { type AuthContext, type Connection, type ParsedKey } from 'ssh2';
import { loginName, type ServerFolder, type ServerRecord } from '../folder.js';
import { forward } from './forward.js';
import { serveSession } from './session.js';

/** Returns a function that serves SSH on an accepted socket. */
export function sshService(folder: ServerFolder, record: ServerRecord, token: string): (socket: Socket) => void {
  const loginKey = ssh2.utils.parseKey(record.loginKey.public);
  if (loginKey instanceof Error) throw loginKey;
  const server = new ssh2.Server({ hostKeys: [record.hostKey.private], ident: `provisioning_${token}` }, (client) =>
    serveClient(client, folder, loginKey),
  );
  return (socket) => server.injectSocket(socket);
}

function serveClient(client: Connection, folder: ServerFolder, loginKey: ParsedKey): void {
  // ssh2 does not tell a session that its connection has dropped.
  const dropped = new AbortController();
  setMaxListeners(0, dropped.signal);
  client.on('close', () => dropped.abort());
  client.on('error', () => client.end());

  client.on('authentication', (attempt) =>
    mayLogIn(attempt, loginKey) ? attempt.accept() : attempt.reject(['publickey']),
  );
  client.on('session', (accept) => {
    const session = accept();
    const closed = new AbortController();
    session.on('close', () => closed.abort());
    serveSession(session, folder, AbortSignal.any([closed.signal, dropped.signal]));
  });
  client.on('tcpip', (accept, reject, request) => forward(request, accept, reject, dropped.signal));
}

function mayLogIn(attempt: AuthContext, loginKey: ParsedKey): boolean {
  if (attempt.method !== 'publickey' || attempt.username !== loginName()) return false;
  if (attempt.key.algo !== loginKey.type || !attempt.key.data.equals(loginKey.getPublicSSH())) return false;
  // With no signature, the client only asks whether this key would do, and accepting logs nobody in.
  if (!attempt.signature) return true;
  // `verify` returns an Error, which is truthy, for some bad signatures.
  return attempt.blob !== undefined && loginKey.verify(attempt.blob, attempt.signature) === true;
}
