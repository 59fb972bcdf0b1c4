// An S3 server for a lab: SeaweedFS, on the lab's own address.
import { writeFiles } from '../folders.js';
import { filesBelow } from '../infra.js';
import { startDaemon } from './daemon.js';
import { until } from './until.js';

export const s3Needs = ['weed', 'restic'];

const PORT = 8333;
const ENV = { AWS_ACCESS_KEY_ID: 'lab-key', AWS_SECRET_ACCESS_KEY: 'lab-s3-secret', AWS_DEFAULT_REGION: 'us-east-1' };
const PASSWORD = 'repository-password';

/** Stop it when done: it is never idle. */
export async function startS3(lab) {
  const folder = `${lab.folder}/s3`;
  const credentials = [{ accessKey: ENV.AWS_ACCESS_KEY_ID, secretKey: ENV.AWS_SECRET_ACCESS_KEY }];
  const identities = [{ name: 'lab', credentials, actions: ['Admin', 'Read', 'Write', 'List'] }];
  writeFiles(folder, { 's3.json': JSON.stringify({ identities }) });
  // Its parts find each other through sockets in /tmp, where those of two labs would mix. So the folder becomes its /tmp.
  const alone = ['--mount', 'sh', '-c', 'mount --bind "$0" /tmp && exec weed "$@"', folder];
  const args = ['server', '-dir=/tmp', `-ip=${lab.address}`, '-master.telemetry=false'];
  const sizes = [
    '-master.volumeSizeLimitMB=256',
    '-volume.max=40',
    '-volume.port=8380',
    '-volume.minFreeSpace=0',
    '-volume.preStopSeconds=0',
  ];
  const s3 = ['-s3', '-s3.config=/tmp/s3.json', '-s3.port.iceberg=0'];
  const daemon = await startDaemon(lab, PORT, 'unshare', [...alone, ...args, ...sizes, ...s3]);
  const curl = [
    '-s',
    '--aws-sigv4',
    'aws:amz:us-east-1:s3',
    '--user',
    `${ENV.AWS_ACCESS_KEY_ID}:${ENV.AWS_SECRET_ACCESS_KEY}`,
    '-H',
    'x-amz-content-sha256: UNSIGNED-PAYLOAD',
  ];
  const bucket = `http://${lab.address}:${PORT}/backups`;
  await until('S3 to take an object', async () => {
    await lab.run('curl', [...curl, '-X', 'PUT', bucket]);
    return lab.run('curl', [...curl, '--fail', '-X', 'PUT', '--data', 'x'.repeat(2000), `${bucket}/ready`]);
  });
  const repository = `s3:${bucket}/shop`;
  const env = { ...ENV, RESTIC_REPOSITORY: repository, RESTIC_PASSWORD: PASSWORD };
  return {
    /** For the key `backups` of the settings. */
    settings: { repository, password: PASSWORD, env: ENV },
    /** The real restic, on that repository. */
    restic: (words, options) => lab.run('restic', words, { ...options, env }),
    /** These two carry the repository's objects to another lab, by way of a folder. */
    async download(to) {
      const { stdout } = await lab.run('curl', [...curl, '--fail', `${bucket}?list-type=2&prefix=shop`]);
      const keys = [...stdout.matchAll(/<Key>(.*?[^/])<\/Key>/g)].map(([, key]) => key);
      const each = keys.flatMap((key) => [`${bucket}/${key}`, '--output', `${to}/${key}`]);
      await lab.run('curl', [...curl, '--fail', '--fail-early', '--create-dirs', ...each]);
    },
    upload(from) {
      const each = Object.keys(filesBelow(from)).flatMap((key) => [
        '--upload-file',
        `${from}/${key}`,
        `${bucket}/${key}`,
      ]);
      return lab.run('curl', [...curl, '--fail', '--fail-early', ...each]);
    },
    stop: daemon.stop,
  };
}
