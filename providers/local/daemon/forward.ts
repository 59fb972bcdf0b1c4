import { connect, isIPv4 } from 'node:net';
import type { ServerChannel, TcpipRequestInfo } from 'ssh2';
import { LOOPBACK } from '../claims.js';
import { ChannelOutput } from './channel-output.js';

/** Serves a direct-tcpip request, to loopback only. Either side may end its half and go on reading. */
export function forward(
  { destIP: host, destPort: port }: TcpipRequestInfo,
  accept: () => ServerChannel,
  reject: () => void,
  dropped: AbortSignal,
): void {
  const address = host === 'localhost' ? LOOPBACK : host;
  const isLoopback = address === '::1' || (isIPv4(address) && address.startsWith('127.'));
  if (!isLoopback || port < 1 || port > 65535) return reject();

  const socket = connect({ host: address, port, noDelay: true, allowHalfOpen: true, signal: dropped });
  socket.on('error', () => undefined);
  socket.once('close', reject);
  socket.once('connect', () => {
    socket.off('close', reject);
    const channel = accept();
    channel.on('error', () => socket.destroy());
    channel.on('close', () => socket.destroySoon());
    channel.pipe(socket);
    const sent = new ChannelOutput(channel).relay(socket, channel).then(() => channel.eof());
    socket.on('close', () => {
      void sent.then(() => channel.resume().end());
    });
  });
}
