import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';

const server = createServer((_, reply) => reply.end(readFileSync('index.txt')));
server.listen(0, '127.0.0.1', () => writeFileSync('port', String(server.address().port)));
