import { expect } from 'vitest';

/** The commands that take --plan. */
const WITH_PLAN_FLAG = /^(bundle apply|destroy|(taskserv|cluster) (uninstall|rollback)|server (delete|replace))( |$)/;
/** A refusal (exit status 2) that a plan has no cause for, since it asks nobody. */
const ONLY_IN_APPLY = ['needs_confirmation', 'declined', 'plan_changed'];
/** Failures of a step that come from a decision, and not from a write. */
const DECIDED = ['too_many_unavailable', 'no_leader', 'bootstrap_refused', 'cluster_split', 'downgrade'];

/**
 * Runs a command through `report`, which takes its words and resolves to its JSON document with `exitCode`.
 * One that has a plan is planned first, and must agree with that plan, which the result then holds as `plan`.
 */
export async function reportWithPlan(words, report) {
  const planWords = planFor(words);
  if (!planWords) return report(words);
  const plan = await report(planWords);
  const applied = await report(words);
  const message = `plan and apply disagree.\n${plan.all}\n${applied.all}`;
  expectSameSteps(plan, applied, message);
  expectSameEarlyFailures(plan, applied, message);
  return { ...applied, plan };
}

function planFor(words) {
  if (words.includes('--check') || words.includes('--plan')) return undefined;
  if (WITH_PLAN_FLAG.test(words.join(' '))) return [...words, '--plan'];
  if (words[0] !== 'apply') return undefined;
  return words.with(0, 'plan').filter((word, index) => ![word, words[index - 1]].includes('--expect-plan'));
}

/** An apply that succeeds does just what was planned, in the same batches. One that fails changes only what was planned. */
function expectSameSteps(plan, applied, message) {
  const foretold = summaryOf(plan.steps ?? []);
  const isWhole = applied.exitCode === 0;
  // A plan cannot know that a script will fail, and so has none of the steps that take its changes back.
  const steps = (applied.steps ?? []).filter(({ kind }) => kind !== 'rollback');
  const done = summaryOf(steps.filter(({ status }) => isWhole || status === 'changed'));
  // A chart whose values are not known yet has no objects in the plan.
  const isPartOfUnknown = (id) => !(id in foretold) && foretold[id.replace(/\/[^/]*$/, '')]?.action === 'unknown';
  for (const id of Object.keys(done).filter(isPartOfUnknown)) delete done[id];
  for (const id of Object.keys(done)) if (foretold[id]?.action === 'unknown') done[id].action = 'unknown';

  if (isWhole) expect({ exitCode: 0, steps: done }, message).toEqual({ exitCode: plan.exitCode, steps: foretold });
  else expect(foretold, message).toMatchObject(done);
}

/** What an apply refuses before it has changed anything, its plan refuses too. */
function expectSameEarlyFailures(plan, applied, message) {
  if (applied.steps?.some(({ status }) => status === 'changed')) return;
  const isForeseeable = (code) => (applied.exitCode === 2 ? !ONLY_IN_APPLY.includes(code) : DECIDED.includes(code));
  const codesOf = ({ errors = [] }) => errors.map(({ code }) => code);
  expect(codesOf(plan), message).toEqual(expect.arrayContaining(codesOf(applied).filter(isForeseeable)));
}

const summaryOf = (steps) => Object.fromEntries(steps.map(({ id, action, batch }) => [id, { action, batch }]));
