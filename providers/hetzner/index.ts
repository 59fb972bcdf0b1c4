import { cloudType } from '../../src/providers/cloud/type.js';
import { checkBalancer } from './balancer-check.js';

export default cloudType(
  {
    title: 'Hetzner',
    hasFirewall: true,
    prefixes: [8, 24],
    reserved: 2,
    volumeGb: [10, 10_240],
    userDataBytes: 32_768,
  },
  () => import('./cloud.js'),
  { checkBalancer, hasZones: true },
);
