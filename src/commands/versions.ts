import compare from 'semver/functions/compare.js';
import satisfies from 'semver/functions/satisfies.js';
import valid from 'semver/functions/valid.js';
import { Refusal, type Problems } from '../base/errors/problems.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import { installPlace } from '../remote/runner/place.js';
import { finishedVersionOf, type Stored } from '../remote/runner/record.js';
import { isInService } from '../hosts/workspace.js';
import { maskOutputs } from '../packages/outputs.js';
import { installedOn } from '../packages/uninstall-unit.js';
import { serverStepId, type Install } from '../config/settings/infra.js';
import type { Failure } from '../report/errors.js';
import type { Command } from './call.js';
import { tableResult } from './result.js';
import { namesOf } from '../base/text/words.js';
import { matcherOfAny } from '../config/settings/select.js';
import { requireMatches } from './select.js';

type Status = 'current' | 'outdated' | 'ahead' | 'unsatisfied' | 'missing' | 'unfinished' | 'unwanted';

/** What the records say is installed, beside what the settings and the library say should be. */
export const versions: Command = async (call) => {
  const { args: names, problems } = call;
  const workspace = await call.open();
  const servers = call.servers(workspace);
  refuseAllButMismatches(problems);
  await workspace.fleet.observe(servers);
  const failures: Failure[] = [];
  const byServer = servers.map(async (server) => {
    const host = workspace.hosts.of(server);
    const failure = isInService(workspace, server) ? await host.reach() : undefined;
    if (failure) failures.push({ error: failure, step: serverStepId(server.hostname) });
    const wanted = server.installs.filter(({ absent }) => !absent);
    const others = host.records
      ? installedOn(workspace, server).filter(({ install }) => !install || install.absent)
      : [];
    const isKnown = !failure && !server.maintenance;
    return [...wanted.map((install) => ({ ...install, install })), ...others].map(({ kind, name, install }) => {
      const stored = host.records?.get(installPlace({ kind, name }));
      const listed = install?.absent ? undefined : install;
      const library = install?.package?.manifest.version ?? null;
      if (stored) maskOutputs(workspace, stored, install);
      const software = stored && parseOutputs(stored.outputs).values.get('software_version');
      return {
        server: server.hostname,
        kind,
        name,
        installed: stored ? finishedVersionOf(stored.record) : null,
        // The range in the settings, or else the library's version.
        wanted: listed ? (listed.entry.version ?? library) : null,
        library,
        software: software ? workspace.events.masker.text(software) : null,
        status: isKnown ? statusOf(listed, stored) : 'unknown',
      };
    });
  });
  const all = (await Promise.all(byServer)).flat();
  requireMatches(names, namesOf(all), 'no selected server has a package');
  const isNamed = matcherOfAny(names);
  const items = all.filter(({ name }) => isNamed(name));
  const hasDrifted = items.some(({ status }) => status !== 'current' && status !== 'unknown');
  return {
    ...tableResult(items, {
      SERVER: 'server',
      PACKAGE: 'name',
      INSTALLED: 'installed',
      WANTED: 'wanted',
      LIBRARY: 'library',
      SOFTWARE: 'software',
      STATUS: 'status',
    }),
    failures,
    status: call.flags.exitCode && hasDrifted ? 3 : 0,
  };
};

/** A library that has moved out of the wanted range stops other commands. Here it is what the operator came to see. */
function refuseAllButMismatches(problems: Problems): void {
  try {
    problems.throwIfAny();
  } catch (error) {
    if (!(error instanceof Refusal) || error.errors.some(({ code }) => code !== 'version_mismatch')) throw error;
  }
}

function statusOf(install: Install | undefined, stored: Stored | undefined): Status {
  if (!install) return 'unwanted';
  if (!stored) return 'missing';
  if (stored.record.state !== 'done' || stored.record.removing) return 'unfinished';
  const installed = stored.record.version;
  const library = install.package?.manifest.version ?? null;
  const range = install.entry.version;
  if (range !== undefined && !satisfies(library ?? '', range)) return 'unsatisfied';
  if (installed === library) return 'current';
  return valid(installed) && valid(library) && compare(installed ?? '', library ?? '') > 0 ? 'ahead' : 'outdated';
}
