// The entry point of the second bundle, which has everything that comes after parsing the arguments.
import { setFlagsFromString } from 'node:v8';

// Speed: V8 optimises the template engine's WebAssembly only once it has run for long. By default it does so after a few
// templates, which costs a small infra a third of its processor time. The library must not change its host's V8 flags.
setFlagsFromString('--wasm-tiering-budget=100000000');

export { execute, refuseUsage } from './execute.js';

export async function printCompletions(words: string[]): Promise<void> {
  const { complete } = await import('./completion/complete.js');
  process.stdout.write((await complete(words)).map((word) => `${word}\n`).join(''));
}
