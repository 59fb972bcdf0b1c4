import { mkdirSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, vi } from 'vitest';
import { describeWith } from '../../support/programs.js';
import { featureContract } from '../contract/features.js';
import { lifecycleContract } from '../contract/lifecycle.js';
import { renameContract } from '../contract/renaming.js';
import { makeWorld } from '../contract/world.js';
import { checksumOf, qemuHome, qemuNeeds, tinyDisk } from './support.js';

/** Puts a disk into the cache, as an earlier download would have. */
function cachedImage({ folder }, disk) {
  const checksum = checksumOf(disk);
  mkdirSync(`${folder}/provisioning/images`, { recursive: true });
  writeFileSync(`${folder}/provisioning/images/${checksum.replace(':', '-')}`, disk);
  return { url: 'http://127.0.0.1/unused', checksum };
}

function newWorld() {
  const home = qemuHome();
  for (const [name, value] of Object.entries(home.env)) vi.stubEnv(name, value);
  const images = { tiny: cachedImage(home, tinyDisk()), second: cachedImage(home, tinyDisk(1)) };
  const sample = { zone: 'local', plan: '1cpu-32mb', image: 'tiny' };
  const world = makeWorld({ type: 'qemu', sample, context: () => ({ settings: { images, accelerator: 'tcg' } }) });
  onTestFinished(async () => {
    await world.destroy({ deleteVolumes: true });
    expect([home.files(), home.processes()]).toEqual([[], []]);
  });
  return world;
}

describeWith(qemuNeeds, 'the contract, on real QEMU', () => {
  lifecycleContract(newWorld);
  renameContract(newWorld);
  featureContract(newWorld, { type: 'qemu', other: { zone: 'local', plan: '2cpu-48mb', image: 'second' } });
});
