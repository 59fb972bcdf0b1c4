// The daemon of a load balancer for guests. Its arguments are its folder, which is in the store, and a token for this launch.
import { dirname } from 'node:path';
import { runDaemon } from '../local/balancer/daemon.js';
import { dialGuest } from './dial.js';
import { Store } from './store.js';

const [path = '', token = ''] = process.argv.slice(2);
const store = new Store(dirname(path));
await runDaemon(path, token, (target, port, signal) => dialGuest(store, target, port, signal));
process.exit();
