import { Agent, request, type ClientRequestArgs, type IncomingHttpHeaders, type OutgoingHttpHeaders } from 'node:http';
import { connect, isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect as connectTls } from 'node:tls';
import { formatBytes, LIMITS } from '../../base/limits.js';
import type { ClusterConfig, Credentials } from './kubeconfig.js';

/** Makes a TCP connection in some other way, such as from a server. */
export type Dial = (host: string, port: number) => Promise<Duplex>;

export interface HttpReply {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

const CONNECTIONS = 8;
const CONNECT_TIMEOUT_MS = 10_000;
/** The API server itself gives up after a minute. */
const REQUEST_TIMEOUT_MS = 70_000;

/** HTTP to one API server as one user, over a few connections that are kept open. */
export class HttpTransport extends Agent {
  private readonly host: string;
  private readonly port: number;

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

  send(
    method: string,
    path: string,
    headers: OutgoingHttpHeaders,
    body: string | undefined,
    signal: AbortSignal,
  ): Promise<HttpReply> {
    const { server, impersonation } = this.access;
    // Send a token only over HTTPS, as kubectl does.
    const authorization = server.protocol === 'https:' ? this.credentials.authorization : undefined;
    let timer: NodeJS.Timeout | undefined;
    return new Promise<HttpReply>((resolve, reject) => {
      const outgoing = request({
        agent: this,
        host: this.host,
        port: this.port,
        method,
        signal,
        path: server.pathname.replace(/\/$/, '') + path,
        headers: { ...headers, ...impersonation, ...(authorization && { authorization }), host: server.host },
      });
      outgoing.on('socket', () => {
        timer = setTimeout(() => outgoing.destroy(timedOut()), REQUEST_TIMEOUT_MS);
      });
      outgoing.on('error', reject);
      outgoing.on('response', (incoming) => {
        const chunks: Buffer[] = [];
        let size = 0;
        incoming.on('error', reject);
        incoming.on('data', (chunk: Buffer) => {
          size += chunk.length;
          if (size <= LIMITS.replyBytes) chunks.push(chunk);
          else outgoing.destroy(new Error(`its reply is over ${formatBytes(LIMITS.replyBytes)}`));
        });
        incoming.on('end', () =>
          resolve({
            status: incoming.statusCode ?? 0,
            headers: incoming.headers,
            text: Buffer.concat(chunks).toString(),
          }),
        );
      });
      outgoing.end(body);
    }).finally(() => clearTimeout(timer));
  }

  override createConnection(
    _options: ClientRequestArgs,
    done?: (error: Error | null, stream: Duplex) => void,
  ): undefined {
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

const timedOut = (): Error => Object.assign(new Error('it did not answer in time'), { code: 'ETIMEDOUT' });
