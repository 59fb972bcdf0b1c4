import { faultContract } from './faults.js';
import { featureContract } from './features.js';
import { lifecycleContract } from './lifecycle.js';
import { ownershipContract } from './ownership.js';
import { renameContract, renameFaultContract } from './renaming.js';
import { simulate } from './world.js';

/** All of the contract but the kills, on a simulator. */
export function cloudContract(Simulator) {
  lifecycleContract(() => simulate(Simulator));
  featureContract(() => simulate(Simulator), Simulator);
  ownershipContract(Simulator);
  faultContract(Simulator);
  renameContract(() => simulate(Simulator));
  // AWS makes the same writes as Hetzner, and moto takes five times as long.
  if (Simulator.type !== 'aws') renameFaultContract(Simulator);
}
