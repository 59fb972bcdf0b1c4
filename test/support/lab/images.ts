import { DEFAULT_BASE_IMAGE, providerFile, serverImageName } from '../../../providers/container/image.js';
import { cached } from './cache.js';
import { APT_PORT, aptRepository, debianRelease, debianRoot } from './debian.js';
import { startNamespace } from './namespace.js';

export const serverImage = serverImageName(DEFAULT_BASE_IMAGE);

/** A Podman store with the lab's Debian under the name of the default base image, and the server image made from it. */
export async function imageStore(debian = debianRelease()) {
  const root = await debianRoot(debian);
  return cached(`images-${debian}`, [root, serverImage], async (storage) => {
    const repository = await aptRepository(debian);
    const namespace = await startNamespace({ storage });
    try {
      await namespace.serve(repository, APT_PORT);
      await namespace.run('podman', ['import', `${root}/root.tar`, DEFAULT_BASE_IMAGE]);
      const flags = [`--tag=${serverImage}`, `--build-arg=BASE=${DEFAULT_BASE_IMAGE}`, '--layers=false'];
      const limits = ['--ulimit=nofile=1024:1024', '--ulimit=nproc=4096:4096'];
      await namespace.run('podman', ['build', ...flags, ...limits, providerFile('image')]);
    } finally {
      await namespace.stop();
    }
  });
}
