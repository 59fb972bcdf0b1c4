// Talks to a running QEMU through its QMP socket.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { hasCode, messageOf } from '../../src/base/errors/error.js';
import { ApiError } from '../../src/providers/cloud/api-error.js';

const ANSWER_MS = 30_000;

/** Undefined if no process listens there. */
export async function openSocket(path: string): Promise<Socket | undefined> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ECONNREFUSED', 'ECONNRESET')) return undefined;
    throw error;
  }
  // The other side may end at any time. Callers see that as the socket closing.
  return socket.on('error', () => undefined);
}

/** Whether a process listens there. Unlike a process id, this cannot be mistaken for another process. */
export async function isListening(path: string): Promise<boolean> {
  try {
    const socket = await openSocket(path);
    socket?.destroy();
    return socket !== undefined;
  } catch (error) {
    // Its queue of connections is full.
    if (hasCode(error, 'EAGAIN')) return true;
    throw error;
  }
}

/** Runs one command, and returns its result. QEMU serves one client at a time, so the connection is not kept. */
export async function ask(path: string, execute: string, parameters: object = {}): Promise<unknown> {
  const socket = await openSocket(path).catch((error: unknown) => {
    throw new ApiError('busy', `QEMU's monitor is busy: ${messageOf(error)}`);
  });
  if (!socket) throw new ApiError('busy', `QEMU stopped before ${execute}`);
  const lines = createInterface({ input: socket });
  socket.setTimeout(ANSWER_MS, () => socket.destroy()).once('close', () => lines.close());
  lines.on('error', () => lines.close());
  try {
    socket.write(`{"execute":"qmp_capabilities"}\n${JSON.stringify({ execute, arguments: parameters, id: 1 })}\n`);
    for await (const line of lines) {
      const {
        id,
        return: result,
        error,
      } = JSON.parse(line) as { id?: number; return?: unknown; error?: { desc: string } };
      if (id !== 1) continue;
      if (!error) return result;
      throw new ApiError(
        /duplicate/i.test(error.desc) ? 'exists' : 'refused',
        `QEMU refused ${execute}: ${error.desc}`,
      );
    }
  } catch (error) {
    if (!hasCode(error, 'EPIPE', 'ECONNRESET')) throw error;
  } finally {
    socket.destroy();
  }
  throw new ApiError('unsure', `QEMU did not answer ${execute}`);
}
