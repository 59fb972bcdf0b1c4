import { Cursor } from '../runner/download.js';
import { isJobPlace, pathIn } from '../runner/place.js';
import { readKept } from '../steps/kept.js';
import { maskOutputs } from '../steps/outputs.js';
import type { Run } from '../steps/run.js';
import type { Removal } from '../steps/uninstall.js';

/** Streams the log that a server kept of an install, with its secrets of that time masked. */
export async function readServerLog(
  run: Run,
  { server, place, install }: Removal,
  sink: (bytes: Buffer) => void,
): Promise<void> {
  await run.hosts.of(server).use({}, async (session) => {
    if (!session.stored(place)) return;
    // A script may print what another package has put on its server.
    const installs = [...(run.hosts.of(server).records ?? [])].filter(([each]) => !isJobPlace(each));
    for (const [each, stored] of installs) maskOutputs(run, stored, each === place ? install : undefined);
    await Promise.all(installs.map(([each, { record }]) => readKept(run, server, each, record)));
    const masking = run.events.masker.stream();
    await new Cursor(pathIn(place, 'log'), (bytes) => sink(masking.write(bytes))).drain(session.channel, run.signal);
    sink(masking.end());
  });
}
