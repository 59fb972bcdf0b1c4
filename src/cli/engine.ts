// The entry point of the second bundle, which has everything that comes after parsing the arguments.
export { execute, refuseUsage } from './execute.js';

export async function printCompletions(words: string[]): Promise<void> {
  const { complete } = await import('./completion/complete.js');
  process.stdout.write((await complete(words)).map((word) => `${word}\n`).join(''));
}
