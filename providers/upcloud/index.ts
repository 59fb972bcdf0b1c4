import { cloudType } from '../../src/providers/cloud/type.js';
import { checkBalancer } from './check.js';

export default cloudType(
  { title: 'UpCloud', hasFirewall: true, prefixes: [8, 29], reserved: 2, volumeGb: [1, 4096], rootGb: 10 },
  () => import('./cloud.js'),
  { checkBalancer, balancerNames: 'upcloud' },
);
