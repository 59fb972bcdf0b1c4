import { Cursor } from '../runner/download.js';
import { pathIn } from '../runner/place.js';
import { readKept } from '../steps/kept.js';
import { outputsOf } from '../steps/outputs.js';
import type { Run } from '../steps/run.js';
import type { Removal } from '../steps/uninstall.js';

/** Streams the log that a server kept of an install, with its secrets of that time masked. */
export async function readServerLog(
  run: Run,
  { server, place, install }: Removal,
  sink: (bytes: Buffer) => void,
): Promise<void> {
  await run.hosts.of(server).use({}, async (session) => {
    const stored = session.stored(place);
    if (!stored) return;
    outputsOf(run, stored, install);
    await readKept(run, server, place, stored.record);
    const masking = run.events.masker.stream();
    await new Cursor(pathIn(place, 'log'), (bytes) => sink(masking.write(bytes))).drain(session.channel, run.signal);
    sink(masking.end());
  });
}
