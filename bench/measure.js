import { spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

const SAMPLE_MS = 50;

/** Runs a program to its end. With `watch`, also notes its peak memory and its most file descriptors. */
export async function timed([program, ...args], { watch = false, ...options } = {}) {
  const startedAt = performance.now();
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const result = { output: '', megabytes: 0, descriptors: 0 };
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (chunk) => (result.output = (result.output + chunk).slice(-4000)));
  const sample = () => {
    try {
      result.descriptors = Math.max(result.descriptors, readdirSync(`/proc/${child.pid}/fd`).length);
      const [, kilobytes = 0] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'latin1')) ?? [];
      result.megabytes = Math.max(result.megabytes, kilobytes / 1024);
    } catch {
      // It has just ended.
    }
  };
  const sampler = watch && setInterval(sample, SAMPLE_MS);
  const status = await new Promise((resolve, reject) => child.once('error', reject).once('close', resolve));
  clearInterval(sampler);
  if (status !== 0) throw new Error(`${program} ${args.join(' ')} exited with ${status}:\n${result.output}`);
  return { ...result, seconds: (performance.now() - startedAt) / 1000 };
}

/** The median time of each contender, and its worst memory and descriptors. They take turns, so that drift hits all alike. */
export async function race(rounds, contenders) {
  const runs = new Map(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, run] of Object.entries(contenders)) runs.get(name).push(await run());
  }
  const summary = (results) => ({
    seconds: results.map(({ seconds }) => seconds).sort((a, b) => a - b)[Math.floor(rounds / 2)],
    megabytes: Math.max(...results.map(({ megabytes }) => megabytes)),
    descriptors: Math.max(...results.map(({ descriptors }) => descriptors)),
  });
  return Object.fromEntries([...runs].map(([name, results]) => [name, summary(results)]));
}
