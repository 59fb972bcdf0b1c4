import { Agent, request, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import { connect, isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect as connectTls } from 'node:tls';
import pLimit from 'p-limit';
import { formatBytes, LIMITS } from '../../base/limits.js';
import type { ClusterConfig, Credentials } from './kubeconfig.js';
import { toJson } from './write-yaml.js';

/** Makes a TCP connection in some other way, such as from a server. */
export type Dial = (host: string, port: number) => Promise<Duplex>;

export interface ApiRequest {
  method?: 'GET' | 'PATCH' | 'DELETE';
  query?: Record<string, string | undefined>;
  body?: unknown;
  accept?: string;
  /** Default for a PATCH: a server-side apply. */
  contentType?: string;
}

export interface HttpReply {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

const CONNECTIONS = 16;
const CONNECT_TIMEOUT_MS = 10_000;
/** The API server itself gives up after a minute. */
const REQUEST_TIMEOUT_MS = 70_000;

/** HTTP to one API server as one user, over a few connections that are kept open. */
export class HttpTransport extends Agent {
  private readonly host: string;
  private readonly port: number;
  /** `maxSockets` is not enough, since it does not count the connections that are still being made. */
  private readonly limit = pLimit(CONNECTIONS);

  constructor(
    private readonly access: ClusterConfig,
    private readonly credentials: Credentials,
    private readonly dial: Dial | undefined,
  ) {
    super({ keepAlive: true, maxSockets: CONNECTIONS });
    const { hostname, port, protocol } = access.server;
    this.host = hostname.replace(/^\[|\]$/g, '');
    this.port = Number(port || (protocol === 'https:' ? 443 : 80));
  }

  send(path: string, details: ApiRequest, signal: AbortSignal): Promise<HttpReply> {
    return this.limit(() => {
      signal.throwIfAborted();
      return this.sendNow(path, details, signal);
    });
  }

  private sendNow(
    path: string,
    { method = 'GET', query = {}, body, accept, contentType }: ApiRequest,
    signal: AbortSignal,
  ): Promise<HttpReply> {
    const { server, impersonation } = this.access;
    // Send a token only over HTTPS, as kubectl does.
    const authorization = server.protocol === 'https:' ? this.credentials.authorization : undefined;
    const text = body === undefined ? undefined : toJson(body);
    const type = contentType ?? (method === 'PATCH' ? 'application/apply-patch+yaml' : 'application/json');
    const headers = {
      accept: accept ?? 'application/json',
      'user-agent': 'provisioning',
      ...(text && { 'content-type': type, 'content-length': Buffer.byteLength(text) }),
      ...impersonation,
      ...(authorization && { authorization }),
      host: server.host,
    };
    const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
    const search = given.length > 0 ? `?${new URLSearchParams(given).toString()}` : '';
    const target = { host: this.host, port: this.port, path: server.pathname.replace(/\/$/, '') + path + search };
    let timer: NodeJS.Timeout | undefined;
    return new Promise<HttpReply>((resolve, reject) => {
      const outgoing = request({ ...target, agent: this, method, headers, signal });
      outgoing.on('socket', () => {
        timer = setTimeout(() => outgoing.destroy(timedOut()), REQUEST_TIMEOUT_MS);
      });
      outgoing.on('error', reject);
      outgoing.on('response', (incoming) => void readReply(incoming).then(resolve, reject));
      outgoing.end(text);
    }).finally(() => clearTimeout(timer));
  }

  override createConnection(_options: unknown, done?: (error: Error | null, stream: Duplex) => void): undefined {
    this.open().then(
      (stream) => done?.(null, stream),
      (error: Error) => done?.(error, undefined as never),
    );
    return undefined;
  }

  private async open(): Promise<Duplex> {
    const { host, port } = this;
    const { server, ca, serverName = host, insecure } = this.access;
    const socket = (await this.dial?.(host, port)) ?? connect({ host, port, noDelay: true });
    if (server.protocol !== 'https:') return socket;
    const { cert, key } = this.credentials;
    // `host` is what the certificate must name. An address cannot be sent as the server name.
    const names = { host: serverName, servername: isIP(serverName) ? undefined : serverName };
    let timer: NodeJS.Timeout | undefined;
    try {
      return await new Promise((resolve, reject) => {
        socket.on('error', reject);
        const secure = connectTls({ socket, ca, cert, key, ...names, rejectUnauthorized: !insecure }, () =>
          resolve(secure),
        );
        secure.on('error', reject);
        timer = setTimeout(() => reject(timedOut()), CONNECT_TIMEOUT_MS);
      });
    } catch (error) {
      socket.destroy();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}

async function readReply(incoming: IncomingMessage): Promise<HttpReply> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of incoming as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > LIMITS.replyBytes) throw new Error(`its reply is over ${formatBytes(LIMITS.replyBytes)}`);
    chunks.push(chunk);
  }
  return { status: incoming.statusCode ?? 0, headers: incoming.headers, text: Buffer.concat(chunks).toString() };
}

const timedOut = (): Error => Object.assign(new Error('it did not answer in time'), { code: 'ETIMEDOUT' });
