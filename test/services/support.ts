import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { testFolder, writeFiles } from '../support/folders.js';
import { tracedInfra } from '../workflows/support.js';

/** Local servers with the taskserv `app` and its service, and programs that stand in for systemd's on their PATH. */
export function servicedInfra(hostnames) {
  const bin = testFolder({});
  const files = {
    'library/taskservs/app/package.yaml': { services: { app: { unit: 'provisioning-test-app' } } },
    'library/taskservs/app/default/install.sh': 'true',
  };
  const env = { PATH: `${bin}:${process.env.PATH}` };
  const standIn = (name, text) => {
    writeFiles(bin, { [name]: `#!/bin/sh\n${text}\n` });
    chmodSync(join(bin, name), 0o755);
  };
  // No test here may reach this machine's own systemd.
  for (const name of ['systemctl', 'journalctl']) standIn(name, 'exit 1');
  return { ...tracedInfra(hostnames, { files, env, server: { taskservs: ['app'] } }), standIn };
}
