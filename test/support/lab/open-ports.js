// Usage: open-ports.js SOURCE ADDRESS PORT… Prints, as JSON, the ports of ADDRESS that take a connection from SOURCE.
// It tries them before it asks for SSH's greeting. An open port has answered by the time that greeting comes, so no
// dropped connection has to time out.
import { once } from 'node:events';
import { connect } from 'node:net';

const [localAddress, host, ...ports] = process.argv.slice(2);
const open = new Set();
for (const port of ports) {
  connect({ localAddress, host, port: Number(port) }, () => open.add(port)).on('error', () => {});
}
await once(connect({ localAddress, host, port: 22 }), 'data');
console.log(JSON.stringify(ports.filter((port) => open.has(port)).map(Number)));
process.exit(0);
