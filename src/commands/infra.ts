// The commands for the whole infra: plan, apply, destroy and graph.
import { isPrefetch } from '../clusters/prefetch.js';
import type { Unit } from '../engine/unit.js';
import { refusal } from '../base/errors/problems.js';
import { readRecords, type Workspace } from '../hosts/workspace.js';
import { askProviders, openContext, type Context } from '../planner/context.js';
import { serversToApply, serversToDestroy } from '../planner/server-subject.js';
import type { Subject } from '../planner/subject.js';
import { installsInBatches } from '../planner/wanted.js';
import { drawGraph, visibleGraph } from '../report/graph.js';
import { warnOfOpenServers } from '../servers/check.js';
import type { Server } from '../config/settings/infra.js';
import { requireSettings } from '../config/settings/locate.js';
import { presentInstalls, selectsAll, selectServers } from '../config/settings/select.js';
import type { Call, Command } from './call.js';
import { type Result, type RunResult } from './result.js';
import { openSubjects } from './subjects.js';
import type { Driver, Report } from '../engine/driver.js';

export const plan: Command = async (call) => {
  const workspace = await call.start();
  const result = await applyInfra(call, workspace);
  warnOfOpenServers(workspace, selectServers(workspace.fleet.all(), call.selectors));
  const hasChanges = result.report.steps.some(({ action }) => action !== 'none');
  return { ...result, status: call.flags.exitCode && hasChanges ? 3 : 0 };
};

export const apply: Command = async (call) => {
  const workspace = await call.start();
  const { expectPlan } = call.flags;
  const review = async (driver: Driver): Promise<Report> =>
    (await applyInfra(call, { ...workspace, driver }, { isReview: true })).report;
  if (expectPlan !== undefined) await workspace.driver.requirePlan(expectPlan, review);
  return applyInfra(call, workspace);
};

export const scale: Command = async (call) => {
  const { pool, replicas, infra } = call.flags;
  if (pool === undefined || replicas === undefined) {
    throw refusal('usage', 'topology scale needs --pool and --replicas', {
      hint: 'For example: provisioning topology scale blue --pool md-0 --replicas 3',
    });
  }
  const { Scaling } = await import('./scaling.js');
  const scaling = new Scaling(requireSettings(infra), { topology: call.args[0] ?? '', pool, replicas });
  const workspace = await call.start({}, { amend: (settings) => scaling.amend(settings) });
  scaling.prepare(workspace.infra);
  const onStart = (): void => {
    if (workspace.infra.isRehearsal) workspace.events.warn('this is a rehearsal, so the settings are not edited');
    else scaling.commit();
  };
  return applyInfra(call, workspace, { onStart });
};

export const destroy: Command = async (call) => {
  const { selectors, problems, flags } = call;
  const context = openContext(await call.start(), call.options);
  const isWhole = selectsAll(selectors);
  const servers = serversToDestroy(context, selectors);
  const others = await openSubjects(context, selectors, { isDestroy: true, prune: false, problems });
  await askProviders(context, problems);
  return call.run(context, {
    units: await removals([servers, ...others], false),
    locked: servers.touched(),
    emptied: isWhole ? [...context.infra.accounts.values()] : servers.touched().map(({ account }) => account),
    deletesKeptVolumes: isWhole && flags.deleteVolumes,
  });
};

export const graph: Command = async (call) =>
  graphResult(call, (await buildGraph(call, await call.open({ offline: true }))).units);

export function graphResult({ flags: { format } }: Call, units: Unit[]): Result {
  // A prefetch runs beside the step that it waits for, which an edge cannot show.
  const items = visibleGraph(units.filter((unit) => !isPrefetch(unit)));
  const lines = drawGraph(items, format);
  return { data: { items, ...(format && { text: lines.join('\n') }) }, text: () => lines };
}

interface Applying {
  /** True for the plan that `apply --expect-plan` makes first. */
  isReview?: boolean;
  onStart?: () => void;
  /** These win over the command's flags. */
  options?: Context['options'];
}

export async function applyInfra(call: Call, workspace: Workspace, applying: Applying = {}): Promise<RunResult> {
  const { isReview, onStart, options } = applying;
  const { context, subjects, units, touched } = await buildGraph(call, workspace, options);
  const leftOver = async (): Promise<Unit[]> =>
    (await Promise.all(subjects.map(async (subject) => subject.leftOver()))).flat();
  return call.run(context, {
    name: context.infra.name,
    // Batches are no part of the digest.
    units: isReview ? units : installsInBatches(context, call.batching, units),
    locked: touched,
    listed: touched.filter(({ absent }) => !absent),
    emptied: touched.filter(({ absent }) => absent).map(({ account }) => account),
    async lock() {
      // A review must see what the apply will, and an edit cannot be taken back. So a held lock refuses these first.
      if (!isReview && !onStart) return;
      context.hosts.keepAllConnected();
      await readRecords(context, touched, { lock: true, waits: false });
      if (isReview) for (const server of touched) context.hosts.of(server).isReviewed = true;
    },
    onStart,
    leftOver: call.flags.prune ? undefined : leftOver,
  });
}

/** Selects, checks the files, asks the providers, and has each subject give its units. */
async function buildGraph(
  call: Call,
  workspace: Workspace,
  options?: Context['options'],
): Promise<{ context: Context; subjects: Subject[]; units: Unit[]; touched: Server[] }> {
  const { selectors, problems } = call;
  const { infra, fleet } = workspace;
  const prune = call.flags.prune ?? false;
  // With --prune or topologies, a selector may name a server that only its provider still knows.
  if ((prune || infra.topologies) && !selectsAll(selectors) && problems.size === 0)
    await askProviders(workspace, problems);
  const selected = problems.attempt(() => selectServers(prune ? fleet.all() : fleet.servers(), selectors)) ?? [];
  const context = openContext(workspace, { ...call.options, ...options }, presentInstalls(selected));

  const request = { isDestroy: false, prune, problems };
  const servers = await serversToApply(context, selected, selectors, request);
  const subjects = [servers, ...(await openSubjects(context, selectors, request))];
  await askProviders(context, problems);

  const units: Unit[] = [];
  for (const subject of subjects) units.push(...(await subject.wanted()));
  units.push(...(await removals(subjects, prune)));
  return { context, subjects, units, touched: servers.touched() };
}

/** What is absent of a later subject goes before anything of an earlier one, which it may stand on. */
async function removals(subjects: Subject[], prune: boolean): Promise<Unit[]> {
  const units: Unit[] = [];
  for (const subject of subjects) {
    const absent = await subject.absent();
    const required = absent.filter(({ isRequired }) => isRequired);
    for (const unit of units) {
      unit.after = [...(unit.after ?? []), ...absent.map(({ id }) => id)];
      unit.needs = [...(unit.needs ?? []), ...required.map(({ id }) => id)];
    }
    units.push(...absent, ...(prune ? await subject.leftOver() : []));
  }
  return units;
}
