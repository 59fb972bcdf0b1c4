import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Machine } from '../../../providers/qemu/machine.js';
import { ask } from '../../../providers/qemu/monitor.js';
import { Store } from '../../../providers/qemu/store.js';
import { processesOf } from '../../providers/qemu/support.js';
import { labNeeds, startLab } from '../lab/index.js';
import { vmImage } from './image.js';

/** For `describeWith`. */
export const vmNeeds = [...labNeeds, 'qemu-system-x86_64', 'qemu-img', 'sfdisk'];

export const BOOT_MS = 10 * 60_000;

/** A lab for `qemu` servers. See test/README.md. */
export async function startVmLab() {
  const [lab, image] = await Promise.all([startLab({ debian: 13 }), vmImage()]);
  const store = join(lab.home, '.local/share/provisioning/qemu');
  const files = () => (existsSync(store) ? readdirSync(store) : []);

  const records = (kind) =>
    files()
      .filter((name) => name.startsWith(`${kind}-`))
      .map((name) => ({
        folder: join(store, name),
        ...JSON.parse(readFileSync(join(store, name, 'record.json'), 'utf8')),
      }));
  const recordOf = (hostname) => records('server').find((record) => record.hostname === hostname);

  return {
    ...lab,
    store,
    files,
    recordOf,
    /** The key `providers` of the settings. */
    providers: { qemu: { base_image: image } },
    processes: () => processesOf(store),

    /** Runs a script through the system's own ssh, and resolves to its output. */
    async ssh(hostname, script, { user = 'root', key = lab.keyFile, port = recordOf(hostname).sshPort } = {}) {
      const options = [
        'StrictHostKeyChecking=no',
        'UserKnownHostsFile=/dev/null',
        'BatchMode=yes',
        'ConnectTimeout=60',
      ];
      const login = ['-F', 'none', '-i', key, '-p', String(port), `${user}@127.0.0.1`];
      const { stdout } = await lab.run('ssh', [...options.flatMap((each) => ['-o', each]), ...login, 'sh -e'], {
        input: script,
      });
      return stdout;
    },

    /** Sends a command to the server's QEMU. */
    monitor: (hostname, command, parameters) => ask(join(recordOf(hostname).folder, 'qmp'), command, parameters),

    /** The name and the description that QEMU has for the server's only volume. */
    volumeOf(hostname) {
      const volume = records('volume').find(({ serverId }) => serverId === recordOf(hostname).id);
      const { device } = new Machine(new Store(store), volume.serverId).volume(volume.id);
      return { disk: device.id, device };
    },

    cutPower(hostname) {
      process.kill(processesOf(store).find(({ name }) => name === hostname).pid, 'SIGKILL');
    },
  };
}
