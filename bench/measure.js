import { spawn } from 'node:child_process';
import { readdirSync } from 'node:fs';

const SAMPLE_MS = 50;

/** Runs a program to its end. With `watch`, also notes the most file descriptors that it has open. */
export async function timed([program, ...args], { watch = false, ...options } = {}) {
  const startedAt = performance.now();
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const result = { output: '', descriptors: 0, bytes: 0 };
  child.stdout.on('data', (chunk) => (result.bytes += chunk.length));
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (chunk) => (result.output = (result.output + chunk).slice(-4000)));
  const sample = () => {
    try {
      result.descriptors = Math.max(result.descriptors, readdirSync(`/proc/${child.pid}/fd`).length);
    } catch {
      // It has just ended.
    }
  };
  const sampler = watch && setInterval(sample, SAMPLE_MS);
  const status = await new Promise((resolve, reject) => child.once('error', reject).once('close', resolve));
  clearInterval(sampler);
  if (status !== 0) throw new Error(`${program} ${args.join(' ')} exited with ${status}:\n${result.output}`);
  const seconds = (performance.now() - startedAt) / 1000;
  // usage.cjs prints this line.
  const [, cpuSeconds = 0, megabytes = 0] = /^usage: (\S+) (\S+)$/m.exec(result.output) ?? [];
  return { ...result, seconds, cpuSeconds: Number(cpuSeconds), megabytes: Number(megabytes) };
}

/** Each contender's median times, and its peak memory and descriptors. They take turns, so that drift hits all alike. */
export async function race(rounds, contenders) {
  const runs = new Map(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, run] of Object.entries(contenders)) runs.get(name).push(await run());
  }
  const median = (values) => values.sort((a, b) => a - b)[Math.floor(rounds / 2)];
  const summary = (results) => ({
    seconds: median(results.map(({ seconds }) => seconds)),
    cpuSeconds: median(results.map(({ cpuSeconds }) => cpuSeconds)),
    bytes: median(results.map(({ bytes }) => bytes)),
    megabytes: Math.max(...results.map(({ megabytes }) => megabytes)),
    descriptors: Math.max(...results.map(({ descriptors }) => descriptors)),
  });
  return Object.fromEntries([...runs].map(([name, results]) => [name, summary(results)]));
}
