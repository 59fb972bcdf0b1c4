// A small web app made of busybox, as a folder and as images, and a registry for those.
import { cpSync } from 'node:fs';
import { writeFiles } from '../folders.js';
import { findProgram } from '../programs.js';
import { startDaemon } from './daemon.js';

export const LOGIN = { registry_username: 'shop', registry_password: 'registry-password' };
/** That password, as bcrypt. */
const HASH = '$2b$04$2FzopErCLsMaUUjfjfIXjO4fhATcFySRuJuMhsuJe.jm1.djbHD82';

/** Its command is `./start`. The version `broken` exits at once, and `sick` never becomes healthy. */
export function writeApp(folder, version) {
  cpSync(new URL('app', import.meta.url), folder, { recursive: true });
  cpSync(findProgram('busybox'), `${folder}/busybox`, { dereference: true });
  writeFiles(folder, { version });
}

/** Resolves to the image's name in the lab's Podman. */
export async function buildImage(lab, version) {
  const root = `${lab.folder}/image-${version}`;
  writeApp(`${root}/app`, version);
  await lab.run('sh', ['-ec', 'mkdir -p bin tmp; ln -sf /app/busybox bin/sh; tar -cf ../image.tar .'], { cwd: root });
  const changes = ['--change=WORKDIR=/app', '--change=CMD=["/app/start"]'];
  await lab.run('podman', ['import', ...changes, `${lab.folder}/image.tar`, `localhost/shop:${version}`]);
  return `localhost/shop:${version}`;
}

export async function startRegistry(lab) {
  const host = `${lab.address}:5000`;
  const folder = `${lab.folder}/registry`;
  const config = {
    version: 0.1,
    storage: { filesystem: { rootdirectory: folder } },
    http: { addr: host },
    auth: { htpasswd: { realm: 'lab', path: `${folder}/logins` } },
  };
  writeFiles(folder, { 'config.yaml': config, logins: `${LOGIN.registry_username}:${HASH}\n` });
  const daemon = await startDaemon(lab, 5000, 'docker-registry', ['serve', `${folder}/config.yaml`]);
  return {
    host,
    /** How many requests it has had. */
    requests: () => daemon.log.match(/"(GET|HEAD) \/v2/g)?.length ?? 0,
    /** Resolves to the image's name in the registry. */
    async push(version, tag = version) {
      const flags = ['--tls-verify=false', `--creds=${Object.values(LOGIN).join(':')}`, '--format=v2s2'];
      await lab.run('podman', ['push', ...flags, await buildImage(lab, version), `docker://${host}/shop:${tag}`]);
      return `${host}/shop:${tag}`;
    },
  };
}
