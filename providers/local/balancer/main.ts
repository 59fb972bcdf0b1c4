// The daemon of a local balancer. Its arguments are the balancer's folder and a token for this launch.
import { runDaemon } from './daemon.js';
import { dialDirectly } from './pool.js';

const [path = '', token = ''] = process.argv.slice(2);
await runDaemon(path, token, dialDirectly);
process.exit();
