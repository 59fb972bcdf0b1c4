import { refusal, type Problems } from '../errors/problems.js';
import { suggest } from '../errors/suggest.js';
import type { Kind } from '../library/package.js';
import { installPlace } from '../runner/place.js';
import { removalSteps } from '../steps/removal.js';
import type { Run } from '../steps/run.js';
import { leftInMaintenance, UNCHANGED } from '../steps/trivial.js';
import { execute, type Confirm, type Report } from './execute.js';
import { packagesOn, withEvictions } from './removals.js';
import { selectKnown } from './select-known.js';
import { matcherOf, type Selectors } from './select.js';
import { lookAtClusters, survey } from './survey.js';

export async function uninstallPackages(
  run: Run,
  kind: Kind,
  names: string[],
  selectors: Selectors,
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  const servers = await selectKnown(run, selectors, problems);
  const isNamed = (each: { kind: Kind; name: string }): boolean =>
    each.kind === kind && (names.length === 0 || names.some((name) => matcherOf(name)(each.name)));
  const [views] = await Promise.all([
    lookAtClusters(run, ({ cluster }) => isNamed({ kind: 'cluster', name: cluster.name })),
    survey(run, servers),
  ]);
  const installed = servers.flatMap((server) => packagesOn(run, server, undefined));
  const listed = servers.flatMap((server) => server.installs);
  const known = [...installed, ...listed].filter((each) => each.kind === kind).map(({ name }) => name);
  const unknown = names.find((name) => !known.some(matcherOf(name)));
  if (unknown !== undefined)
    throw refusal('no_match', `no selected server has the ${kind} "${unknown}"`, { hint: suggest(unknown, known) });

  const packages = installed.filter(isNamed);
  const clean = listed.filter(
    (install) =>
      isNamed(install) &&
      !install.server.maintenance &&
      !packages.some(({ server, place }) => server === install.server && place === installPlace(install)),
  );
  const steps = [
    ...leftInMaintenance(servers.filter(({ installs }) => installs.some(isNamed))),
    ...removalSteps(run, withEvictions(run, views, { packages, servers: [] })),
    ...clean.map(({ id, name, server }) => ({
      id,
      info: { kind, name, server: server.hostname },
      run: () => ({ ...UNCHANGED, reason: 'it is not installed' }),
    })),
  ];
  return {
    phase: run.phase,
    steps: await execute(
      run,
      steps,
      confirm,
      packages.map(({ server }) => server),
    ),
  };
}
