import { until } from './until.js';

/** Starts a program in the lab, and waits until it listens on that port of the lab's address. It ends with the lab. */
export async function startDaemon(lab, port, program, args, options = {}) {
  const child = lab.run(program, args, { ...options, reject: false, all: true, buffer: false });
  const daemon = { log: '', stop: () => (child.kill('SIGKILL'), child) };
  child.all.on('data', (chunk) => (daemon.log += chunk));
  await until(`${program} to listen`, async () => {
    if (child.exitCode !== null) throw new Error(`${program} has ended: ${daemon.log}`);
    return (await lab.run('ss', ['-Hltn', 'src', `${lab.address}:${port}`])).stdout;
  });
  return daemon;
}
