import { cloudType } from '../../src/providers/cloud/type.js';
import { checkBalancer } from './check.js';

export default cloudType(
  { title: 'cloudscale.ch', hasFirewall: false, prefixes: [8, 24], reserved: 1, volumeGb: [1, Infinity], rootGb: 10 },
  () => import('./cloud.js'),
  { checkBalancer },
);
