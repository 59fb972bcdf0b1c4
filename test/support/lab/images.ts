import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { DEFAULT_BASE_IMAGE, providerFile, serverImageName } from '../../../providers/container/image.js';
import { cached } from './cache.js';
import { APT_PORT, aptRepository, debianRelease, debianRoot } from './debian.js';
import { startNamespace } from './namespace.js';

export const serverImage = serverImageName(DEFAULT_BASE_IMAGE);

const baseFolder = fileURLToPath(new URL('base', import.meta.url));
const baseRecipe = readFileSync(`${baseFolder}/Containerfile`, 'utf8');

/** A Podman store with the lab's Debian under the name of the default base image, and the server image made from it. */
export async function imageStore(debian = debianRelease()) {
  const root = await debianRoot(debian);
  return cached(`images-${debian}`, [root, baseRecipe, serverImage], async (storage) => {
    const repository = await aptRepository(debian);
    const namespace = await startNamespace({ storage });
    try {
      await namespace.serve(repository, APT_PORT);
      await namespace.run('podman', ['import', `${root}/root.tar`, 'untuned']);
      const limits = ['--ulimit=nofile=1024:1024', '--ulimit=nproc=4096:4096'];
      const build = (tag, ...args) =>
        namespace.run('podman', ['build', `--tag=${tag}`, '--layers=false', ...limits, ...args]);
      await build(DEFAULT_BASE_IMAGE, baseFolder);
      await build(serverImage, `--build-arg=BASE=${DEFAULT_BASE_IMAGE}`, providerFile('image'));
    } finally {
      await namespace.stop();
    }
  });
}
