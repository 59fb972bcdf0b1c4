const LARGE_FLEET = 200;

/**
 * Makes V8 collect garbage sooner on a large fleet, which lowers the peak memory (`npm run bench -- scale`).
 * Only the command calls it: the library must not change its host's V8 flags.
 */
export function boundHeapFor(servers: number): void {
  if (servers >= LARGE_FLEET) process.getBuiltinModule('node:v8').setFlagsFromString('--heap-growing-percent=25');
}
