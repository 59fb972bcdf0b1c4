import { expect } from 'vitest';

/** The flags that `plan` lacks, and how many values each takes. */
const APPLY_ONLY = {
  '--expect-plan': 1,
  '--batch': 1,
  '--pause': 1,
  '--max-failures': 1,
  '--health': 1,
  '--skip-health': 0,
};

/**
 * Runs a command through `report`, which takes its words and resolves to its JSON document with `exitCode`.
 * An `apply` is planned first, and must agree with that plan, which the result then holds as `plan`.
 */
export async function reportWithPlan(words, report) {
  const planWords = planFor(words);
  if (!planWords) return report(words);
  const plan = await report(planWords);
  const applied = await report(words);
  expectAgreement(plan, applied);
  return { ...applied, plan };
}

function planFor(words) {
  if (words.includes('--check') || words.includes('--plan')) return undefined;
  if (words[0] === 'bundle' && words[1] === 'apply') return [...words, '--plan'];
  if (words[0] !== 'apply') return undefined;
  const isForPlan = (word, index) => !(word in APPLY_ONLY) && !APPLY_ONLY[words[index - 1]];
  return words.with(0, 'plan').filter(isForPlan);
}

/** An apply that succeeds does just what was planned. One that fails changes only what was planned. */
function expectAgreement(plan, applied) {
  const foretold = actionsOf(plan.steps ?? []);
  const isWhole = applied.exitCode === 0;
  const done = actionsOf((applied.steps ?? []).filter(({ status }) => isWhole || status === 'changed'));
  for (const id of Object.keys(done)) if (foretold[id] === 'unknown') done[id] = 'unknown';

  const message = `plan and apply disagree.\n${plan.all}\n${applied.all}`;
  if (isWhole) expect({ exitCode: 0, actions: done }, message).toEqual({ exitCode: plan.exitCode, actions: foretold });
  else expect(foretold, message).toMatchObject(done);
}

const actionsOf = (steps) => Object.fromEntries(steps.map(({ id, action }) => [id, action]));
