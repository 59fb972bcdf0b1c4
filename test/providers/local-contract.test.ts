import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { testFolder } from '../support/folders.js';
import { lifecycleContract } from './contract/lifecycle.js';
import { renameContract } from './contract/renaming.js';
import { makeWorld } from './contract/world.js';

function newWorld() {
  const workPath = join(testFolder(), '.provisioning');
  const workFolder = () => (mkdirSync(workPath, { recursive: true }), workPath);
  const world = makeWorld({ type: 'local', context: () => ({ workPath, workFolder }) });
  onTestFinished(() => world.destroy());
  return world;
}

lifecycleContract(newWorld);
renameContract(newWorld, { hasVolumes: false });
