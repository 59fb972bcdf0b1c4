import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { execa } from 'execa';
import { makeFolder, removeFolder } from '../../support/folders.js';
import { freePort } from '../../support/ports.js';
import { assertIsolated } from '../isolated.js';

/** The one that .ci/install provides comes before any other on PATH. */
const PINNED = join(
  process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'),
  'provisioning-tests/tools/moto/bin/moto_server',
);

const FORM = 'application/x-www-form-urlencoded';

const image = (number, owner_id, name, architecture) => ({
  ...{ ami_id: `ami-0000000${number}`, owner_id, name, architecture, public: true, state: 'available' },
  ...{ root_device_type: 'ebs', root_device_name: '/dev/sda1', virtualization_type: 'hvm', hypervisor: 'xen' },
});

/** With an older one, and with a stranger's newer one of the same name. */
const IMAGES = [
  image(1, '136693071363', 'debian-12-amd64-20250101-1', 'x86_64'),
  image(2, '136693071363', 'debian-12-amd64-20260101-1', 'x86_64'),
  image(3, '111111111111', 'debian-12-amd64-20260601-1', 'x86_64'),
  image(4, '136693071363', 'debian-12-arm64-20260101-1', 'arm64'),
  image(5, '099720109477', 'ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20260101', 'x86_64'),
  image(6, '111111111111', 'Rocky-9-EC2-Base-9.5-20241118.0.x86_64', 'x86_64'),
  image(7, '111111111111', 'bitnami-nginx-20250101-linux-debian-12-x86_64', 'x86_64'),
  image(8, '111111111111', 'Fedora-Cloud-Base-AmazonEC2.x86_64-42-20250101', 'x86_64'),
  image(9, '136693071363', 'debian-13-amd64-20260101-1', 'x86_64'),
];

/** moto hands out addresses that look real, so it starts only where nothing but loopback can be reached. */
export async function startMoto() {
  assertIsolated();
  const folder = makeFolder();
  writeFileSync(join(folder, 'images.json'), JSON.stringify(IMAGES));
  const port = await freePort();
  const env = {
    ...{
      MOTO_AMIS_PATH: join(folder, 'images.json'),
      MOTO_ENABLE_AMI_VALIDATION: '1',
      MOTO_ENABLE_KEYPAIR_VALIDATION: '1',
    },
    ...{ MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION: '1', AWS_EC2_METADATA_DISABLED: 'true' },
  };
  const child = execa(existsSync(PINNED) ? PINNED : 'moto_server', ['-H', '127.0.0.1', '-p', String(port)], {
    env,
    reject: false,
    buffer: false,
    stdout: 'ignore',
  });
  let log = '';
  await new Promise((resolve, reject) => {
    child.stderr.on('data', (chunk) => /Running on/.test((log = (log + chunk).slice(-4000))) && resolve());
    child.then(() => reject(new Error(`moto did not start:\n${log}`)));
  });
  let accounts = 0;
  return {
    /** An account of its own. `send` takes any request to a service, and `call` the parameters of one to EC2. */
    newAccount() {
      const account = String(500_000_000_000 + ++accounts);
      const send = async (service, { method = 'POST', path = '/', type = FORM, body = '' }) => {
        const headers = {
          authorization: `AWS4-HMAC-SHA256 Credential=dummy/20260101/eu-west-1/${service}/aws4_request, SignedHeaders=host, Signature=0`,
          'content-type': type,
          'x-moto-account-id': account,
        };
        const [response] = await once(
          request({ host: '127.0.0.1', port, method, path, headers, agent: false }).end(body),
          'response',
        );
        const reply = {
          status: response.statusCode,
          body: await text(response),
          headers: { 'content-type': 'text/xml' },
        };
        if (reply.status === 500) throw new Error(`moto failed on ${path} ${body}\n${log}`);
        return reply;
      };
      const call = (parameters) =>
        send('ec2', { body: new URLSearchParams({ Version: '2016-11-15', ...parameters }).toString() });
      return { send, call };
    },
    async stop() {
      child.kill('SIGKILL');
      await child;
      removeFolder(folder);
    },
  };
}
