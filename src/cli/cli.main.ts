import * as nodeModule from 'node:module';
import { CommanderError } from 'commander';
import { buildProgram, type Request } from './program.js';

// Node.js 22 and later can keep compiled code between runs.
(nodeModule as { enableCompileCache?: () => void }).enableCompileCache?.();

// A reader that has gone, such as `head`, is no fault, and must not stop scripts halfway.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

let request: Request | undefined;
try {
  buildProgram((parsed) => (request = parsed)).parse();
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  if (error.exitCode !== 0) (await import('./execute.js')).refuseUsage(error);
}
if (request) await (await import('./execute.js')).execute(request);
