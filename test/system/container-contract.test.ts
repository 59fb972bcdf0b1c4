import { beforeAll, onTestFinished } from 'vitest';
import { lifecycleContract } from '../providers/contract/lifecycle.js';
import { renameContract } from '../providers/contract/renaming.js';
import { makeWorld } from '../providers/contract/world.js';
import { driveDirectly } from '../support/lab/direct.js';
import { labNeeds, startLab } from '../support/lab/index.js';
import { describeWith } from '../support/programs.js';

describeWith(labNeeds, 'the provider contract, on containers', () => {
  beforeAll(async () => {
    const lab = await startLab();
    driveDirectly(lab, 'podman');
    return () => lab.stop();
  });

  function newWorld() {
    const world = makeWorld({ type: 'container', context: () => ({ settings: { engine: 'podman' } }) });
    onTestFinished(() => world.destroy());
    return world;
  }

  lifecycleContract(newWorld);
  renameContract(newWorld);
});
