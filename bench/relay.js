// Passes each connection on to the same address at another port, holding every chunk back.
import { connect, createServer } from 'node:net';

const [port, targetPort, delayMs] = process.argv.slice(2).map(Number);

function carry(from, to) {
  from.on('data', (chunk) => setTimeout(() => to.write(chunk), delayMs));
  from.on('end', () => setTimeout(() => to.end(), delayMs));
  from.on('error', () => to.destroy());
}

createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
  const server = connect({ host: client.localAddress, port: targetPort, allowHalfOpen: true, noDelay: true });
  carry(client, server);
  carry(server, client);
}).listen(port, '0.0.0.0', () => console.error('listening'));
