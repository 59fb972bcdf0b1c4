const LARGE_FLEET = 200;

/** V8 lets the heap reach several times what is alive before it collects, which a large fleet's runner may not have. */
export function boundHeapFor(servers: number): void {
  if (servers >= LARGE_FLEET) process.getBuiltinModule('node:v8').setFlagsFromString('--heap-growing-percent=40');
}
