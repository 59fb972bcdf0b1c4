// Starts and stops the QEMU process of one server.
import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { createServer } from 'node:net';
import { hasCode, unlessThrows } from '../../src/base/errors/error.js';
import { poll } from '../../src/base/retry.js';
import { sendSignal } from '../../src/base/this-machine.js';
import { ApiError } from '../../src/providers/cloud/api-error.js';
import { ask, isListening } from './monitor.js';
import { parsePlan } from './offers.js';
import { boardFlags, EMULATOR, type Accelerator } from './programs.js';
import { OUTER_MAC, privateMac } from './seed.js';
import type { Store, Stored } from './store.js';

const CONSOLE_BYTES = 16_384;
const PROCESS_POLL = { firstMs: 20, longestMs: 200, timeoutMs: 60_000 };
/** Reserved for documentation, so it is no private range and no address on the internet. */
const OUTER_NETWORK = '192.0.2.0/24';

/** What a volume is called inside QEMU, and the serial number that the guest sees. */
export const diskName = (volumeId: string): string => `v${volumeId.replace(/.*\./, '')}`;

export class Machine {
  readonly monitor: string;

  constructor(
    private readonly store: Store,
    private readonly id: string,
  ) {
    this.monitor = store.path(id, 'qmp');
  }

  isRunning(): Promise<boolean> {
    return isListening(this.monitor);
  }

  /** QEMU locks its file `pid`, so a second start at the same time fails, and harms nothing. */
  async start(volumeIds: string[], accelerator: Accelerator): Promise<void> {
    const server = await this.store.get<'server'>(this.id);
    const logFile = this.store.path(this.id, 'qemu.log');
    const log = openSync(logFile, 'w');
    const qemu = spawn(EMULATOR, this.flags(server, volumeIds, accelerator), {
      cwd: this.store.path(this.id),
      detached: true,
      // It outlives this command, so it gets none of the operator's credentials.
      env: { PATH: process.env.PATH },
      stdio: ['ignore', 'ignore', log],
    });
    closeSync(log);
    await once(qemu, 'spawn');
    qemu.unref();

    const hasEnded = (): boolean => qemu.exitCode !== null || qemu.signalCode !== null;
    // The monitor answers only once all devices are set up.
    const answers = (): Promise<boolean> => ask(this.monitor, 'query-status').then(() => true, hasEnded);
    await poll(answers, PROCESS_POLL);
    if (hasEnded() || this.pid() !== qemu.pid) {
      const reason = readFileSync(logFile, 'utf8').trim() || 'another one runs';
      const isRace = /lock|host forwarding|another one runs/.test(reason);
      throw new ApiError(isRace ? 'busy' : 'refused', `QEMU cannot start ${server.hostname}: ${reason}`);
    }
  }

  /** Returns once the process has ended. */
  async cutPower(): Promise<void> {
    const pid = this.pid();
    if (pid && (await this.isRunning())) sendSignal(pid, 'SIGKILL');
    const hasEnded = await poll(async () => !(await this.isRunning()), PROCESS_POLL);
    if (!hasEnded) throw new ApiError('busy', `QEMU does not end, and still listens on ${this.monitor}`);
  }

  /** QEMU's two descriptions of a volume: the file, and the disk that the guest sees. */
  volume(volumeId: string): { node: object; device: object } {
    const name = diskName(volumeId);
    const file = { driver: 'file', filename: this.store.path(volumeId, 'disk.qcow2') };
    return {
      node: { driver: 'qcow2', 'node-name': name, discard: 'unmap', file },
      device: { driver: 'scsi-hd', id: name, drive: name, serial: name },
    };
  }

  async console(): Promise<string | undefined> {
    const file = await open(this.store.path(this.id, 'console.log')).catch(() => undefined);
    if (!file) return undefined;
    const position = Math.max(0, (await file.stat()).size - CONSOLE_BYTES);
    const { buffer, bytesRead } = await file
      .read(Buffer.alloc(CONSOLE_BYTES), { position })
      .finally(() => file.close());
    const text = buffer.toString('utf8', 0, bytesRead);
    // QEMU's own last words say why it has ended.
    return (await this.isRunning()) ? text : `${text}\n${readFileSync(this.store.path(this.id, 'qemu.log'), 'utf8')}`;
  }

  private pid(): number | undefined {
    return unlessThrows(() => Number(readFileSync(this.store.path(this.id, 'pid'), 'utf8')));
  }

  /** Paths are relative to the server's folder, or in JSON, so that no comma in one can start another option. */
  private flags(server: Stored<'server'>, volumeIds: string[], accelerator: Accelerator): string[] {
    const { cpus, memoryMb } = parsePlan(server.plan)!;
    const flags = [
      ['-name', server.hostname, '-pidfile', this.store.path(this.id, 'pid'), '-nodefaults', '-display', 'none'],
      ['-accel', accelerator, ...boardFlags(accelerator), '-smp', String(cpus), '-m', String(memoryMb)],
      ['-serial', 'file:console.log', '-qmp', 'unix:qmp,server=on,wait=off'],
      ['-blockdev', 'driver=qcow2,node-name=root,discard=unmap,file.driver=file,file.filename=disk.qcow2'],
      ['-device', 'virtio-blk-pci,drive=root,bootindex=0'],
      ['-blockdev', 'driver=vvfat,node-name=seed,dir=seed,label=CIDATA,read-only=on'],
      ['-device', 'virtio-blk-pci,drive=seed'],
      ['-netdev', `user,id=outer,ipv6=off,net=${OUTER_NETWORK},hostfwd=tcp:127.0.0.1:${server.sshPort}-:22`],
      ['-device', `virtio-net-pci,netdev=outer,mac=${OUTER_MAC},romfile=`],
      ['-netdev', 'stream,id=private,server=on,addr.type=unix,addr.path=net'],
      ['-device', `virtio-net-pci,netdev=private,mac=${privateMac(server.address)},romfile=`],
      ['-device', 'virtio-rng-pci', '-device', 'virtio-scsi-pci'],
    ];
    for (const { node, device } of volumeIds.map((id) => this.volume(id))) {
      flags.push(['-blockdev', JSON.stringify(node), '-device', JSON.stringify(device)]);
    }
    return flags.flat();
  }
}

/** A port for a server to keep: free on 127.0.0.1, not among `taken`, and below those that outgoing connections get. */
export async function freePort(taken: number[]): Promise<number> {
  for (;;) {
    const port = randomInt(20_000, 30_000);
    if (taken.includes(port)) continue;
    const listener = createServer().listen(port, '127.0.0.1');
    try {
      await once(listener, 'listening');
      await once(listener.close(), 'close');
      return port;
    } catch (error) {
      if (!hasCode(error, 'EADDRINUSE')) throw error;
    }
  }
}
