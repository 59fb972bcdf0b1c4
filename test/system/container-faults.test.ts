import { chmodSync } from 'node:fs';
import { expect, test } from 'vitest';
import { testFolder } from '../support/folders.js';
import { labNeeds } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const DB = { hostname: 'db', storages: [{ name: 'data', size_gb: 1, mount_path: '/srv/data' }] };

/** Passes every call on to the engine, and kills the command before it hears the answer to its Nth write. */
const killer = (lab, nth) => `#!/bin/sh
${lab.folder}/bin/podman "$@"
status=$?
case "$1 $2" in
  create* | start* | rm* | *' create' | *' rm')
    echo "$1" >>"$0.writes"
    [ "$(wc -l <"$0.writes")" -ne ${nth} ] || kill -KILL $PPID ;;
esac
exit $status
`;

describeWith(labNeeds, 'container servers, when things go wrong', () => {
  const infra = rehearsal();
  const names = async (...list) => (await infra.lab.run('podman', list)).stdout.split('\n').filter(Boolean);

  async function isKilledAt(nth, args) {
    const folder = testFolder({ podman: killer(infra.lab, nth) });
    chmodSync(`${folder}/podman`, 0o755);
    const { signal, exitCode, all } = await infra.start(args, { PATH: `${folder}:${process.env.PATH}:/usr/sbin` });
    expect(signal ?? exitCode, all).toBeOneOf(['SIGKILL', 0]);
    return signal === 'SIGKILL';
  }

  let containerName;
  async function expectOneOfEach() {
    const running = await names('ps', '--format={{.Names}}');
    expect(running).toHaveLength(1);
    containerName = running[0];
    expect(await names('volume', 'ls', '--quiet')).toHaveLength(1);
    expect(await names('network', 'ls', '--quiet', '--filter=label=provisioning.infra')).toHaveLength(1);
  }

  test('a create and a destroy that are killed after any write are finished by the next run', async () => {
    infra.declare([DB]);
    const kills = { create: 0, destroy: 0 };
    for (let nth = 1; nth <= Math.max(kills.create, kills.destroy) + 1; nth++) {
      if (await isKilledAt(nth, ['server', 'create'])) kills.create++;
      await infra.succeed(['server', 'create']);
      await expectOneOfEach();
      if (await isKilledAt(nth, ['destroy', '--yes', '--delete-volumes'])) kills.destroy++;
      await infra.expectCleanDestroy();
    }
    // The network, the volume, the container, its start and its host key; then all but the start.
    expect(kills).toEqual({ create: 5, destroy: 4 });
  });

  test('two creates that race make one server', async () => {
    await Promise.all([1, 2].map(() => infra.succeed(['server', 'create'])));
    await expectOneOfEach();
    await infra.expectCleanDestroy();
  });

  test('a foreign container of the same name is left alone', async () => {
    await infra.lab.run('podman', ['create', `--name=${containerName}`, '--network=none', infra.lab.image, 'true']);
    expect((await infra.fail(['server', 'create'])).errors).toMatchObject([{ code: 'name_taken' }]);
    await infra.succeed(['destroy', '--yes', '--delete-volumes']);
    expect(await names('ps', '--all', '--format={{.Names}}')).toEqual([containerName]);
    expect(await names('volume', 'ls', '--quiet')).toEqual([]);
  });
});
