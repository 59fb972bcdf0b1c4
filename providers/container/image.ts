import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { packagePath } from '../../src/base/package-root.js';
import type { Engine } from './engine.js';
import type { Host } from './host.js';

export const DEFAULT_BASE_IMAGE = 'docker.io/library/debian:12';

const LIST_MISSING_PROGRAMS =
  'PATH=$PATH:/usr/sbin; for p in /sbin/init systemctl sshd ssh-keygen; do command -v $p >/dev/null || echo $p; done';

export const providerFile = (name: string): string => packagePath(`providers/container/${name}`);

/** Changes with the recipe, so that a newer tool never boots an older tool's image. */
export function serverImageName(base: string): string {
  const recipe = ['Containerfile', 'install.sh'].map((name) => readFileSync(providerFile(`image/${name}`), 'utf8'));
  const digest = createHash('sha256').update(JSON.stringify([base, recipe]));
  return `localhost/provisioning-server:${digest.digest('hex').slice(0, 12)}`;
}

/** Builds the server image, unless the engine has it. */
export async function builtImage(engine: Engine, host: Host): Promise<string> {
  const base = engine.context.settings.base_image ?? DEFAULT_BASE_IMAGE;
  const image = serverImageName(base);
  if (await hasImage(engine, image)) return image;

  engine.context.operator.warn(`Building the image for container servers from ${base}. This is done once.`);
  const flags = [`--tag=${image}`, `--build-arg=BASE=${base}`, `--file=${providerFile('image/Containerfile')}`];
  const args = ['build', '--force-rm', ...flags, ...host.limitFlags, providerFile('image')];
  const answer = await engine.attempt(args, engine.context.signal);
  if (answer.ok) return image;
  const hint = "The build needs the account's `base_image` and its apt sources. A server's `image` takes a ready one.";
  const output = { ...answer, stderr: answer.stdout + answer.stderr };
  throw engine.failure(`build the server image from ${base}`, output, hint).with({ code: 'image_unusable' });
}

/** Fetches an image that the settings name, and makes sure that it can boot as a server. */
export async function namedImage(engine: Engine, host: Host, image: string): Promise<string> {
  const hint = 'On this provider, `image` is a container image with systemd and sshd. Leave it out to have one built.';
  if (!(await hasImage(engine, image))) {
    const pulled = await engine.attempt(['pull', '--quiet', '--', image], engine.context.signal);
    if (!pulled.ok) throw engine.failure(`pull the image ${image}`, pulled, hint).with({ code: 'image_unusable' });
  }
  const flags = ['--rm', '--network=none', '--entrypoint=/bin/sh', ...host.limitFlags];
  const probe = await engine.attempt(['run', ...flags, '--', image, '-c', LIST_MISSING_PROGRAMS]);
  if (!probe.ok) throw engine.failure(`run a shell in ${image}`, probe, hint).with({ code: 'image_unusable' });
  const missing = probe.stdout.split('\n').filter(Boolean);
  if (missing.length === 0) return image;
  throw new ProvisioningError('image_unusable', `The image ${image} lacks ${missing.join(', ')}`, { hint });
}

async function hasImage(engine: Engine, image: string): Promise<boolean> {
  return (await engine.attempt(['image', 'inspect', '--format={{.Id}}', '--', image])).ok;
}
