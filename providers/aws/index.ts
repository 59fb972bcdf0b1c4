import { cloudType } from '../../src/providers/cloud/type.js';
import { checkBalancer } from './balancers/check.js';

export default cloudType(
  {
    title: 'AWS',
    hasFirewall: true,
    prefixes: [16, 28],
    reserved: 4,
    subnetPrefix: 24,
    volumeGb: [1, 65_536],
    rootGb: 1,
    userDataBytes: 16_384,
  },
  () => import('./cloud.js'),
  { checkBalancer, hasZones: true, balancerNames: 'aws', aliasesFor: 'aws' },
);
