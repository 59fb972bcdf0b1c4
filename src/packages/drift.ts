// Looks at what runs on a server, and compares it with what its installs left there. It changes nothing.
import type { ProvisioningError } from '../base/errors/error.js';
import type { Server } from '../config/settings/infra.js';
import { checkHealth } from '../hosts/health.js';
import type { Workspace } from '../hosts/workspace.js';
import type { InstallRecord } from '../remote/runner/record.js';
import * as requests from '../remote/runner/requests.js';
import { compareWatched, isRunning, parseSurvey, type Finding, type Survey } from '../remote/runner/survey.js';

export interface Inspection {
  /** Of the record that was looked at. */
  attempt: string;
  survey: Survey;
  drift: Finding[];
  /** Its first health check that fails. That is no drift while `stopped` names a service. */
  failure: ProvisioningError | undefined;
  /** The services that `service stop` has stopped. */
  stopped: string[];
}

/** True once its scripts have all run. A failing health check is then all that can keep it from being done. */
const hasRun = ({ state, failed, removing }: InstallRecord): boolean =>
  !removing && (state === 'done' || failed?.script.startsWith('health/') === true);

/** By place. It takes one request, besides the health checks. The server's records must have been read. */
export async function inspect(
  workspace: Workspace,
  server: Server,
  places: string[],
  { withCertificates = false } = {},
): Promise<Map<string, Inspection>> {
  const host = workspace.hosts.of(server);
  const installs = host.installs.filter(([place, { record }]) => places.includes(place) && hasRun(record));
  if (installs.length === 0) return new Map();
  const surveying = host.use({}, async (session) => {
    const surveyed = installs.map(([place, { record }]) => ({
      place,
      path: session.folderOf(place),
      folder: `${record.folder}/${record.halves[0]}`,
      units: Object.values(record.services).map(({ unit }) => unit),
    }));
    const { bytes } = await session.run(requests.survey(surveyed, withCertificates));
    return { boot: session.boot, surveys: parseSurvey(bytes.toString()) };
  });
  const [{ boot, surveys }, failures] = await Promise.all([
    surveying,
    Promise.all(installs.map(([place, { record }]) => checkHealth(workspace, server, place, record))),
  ]);
  const inspections = new Map<string, Inspection>();
  for (const [index, [place, { record }]] of installs.entries()) {
    const survey = surveys.get(place);
    if (survey) inspections.set(place, judge(record, survey, failures[index], boot));
  }
  return inspections;
}

function judge(
  record: InstallRecord,
  survey: Survey,
  failure: ProvisioningError | undefined,
  boot: string,
): Inspection {
  const marked = record.stopped?.boot === boot ? record.stopped.services : [];
  const stopped: string[] = [];
  let drift = compareWatched(survey.was, survey.now);
  const down: Finding[] = [];
  for (const [name, { unit }] of Object.entries(record.services)) {
    const state = survey.services.get(unit)?.state ?? 'unknown';
    if (isRunning(state)) continue;
    if (marked.includes(name)) stopped.push(name);
    else down.push({ type: 'unit', name: unit, state });
  }
  // Whatever asks the running program differs while that is stopped, so then only the files count.
  if (stopped.length > 0) drift = drift.filter(({ type }) => type !== 'unit' && type !== 'command');
  const isNamed = ({ name }: Finding): boolean => drift.some((each) => each.name === name.replace(/\.service$/, ''));
  drift.push(...down.filter((finding) => !isNamed(finding)));
  if (drift.some((each) => each.type === 'unit' && !each.isRunning))
    drift = drift.filter(({ type }) => type !== 'command');
  if (failure && stopped.length === 0) drift.push({ type: 'check', name: failure.message });
  return { attempt: record.attempt, survey, drift, failure, stopped };
}
