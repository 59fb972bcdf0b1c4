// The first release sorted maps, sent editors' files along, and took line ends and modes from the checkout. An install
// that it has made keeps its files until something else about it changes, so that upgrading the tool restarts nothing.
import { Problems } from '../base/errors/problems.js';
import { isScrap } from '../config/library/scraps.js';
import { isResolved } from '../config/references/deferred.js';
import type { InstallRecord } from '../remote/runner/record.js';
import { changedKeys, identify } from './digest.js';
import type { RenderedInstall } from './renderer.js';

/** `renderSorted` renders the install as that release would. */
export function keepAsInstalled(
  today: RenderedInstall,
  record: InstallRecord | undefined,
  renderSorted: (problems: Problems) => RenderedInstall,
): RenderedInstall {
  if (!record || record.parts.keepsOrder) return today;
  const scraps = Object.fromEntries(
    Object.entries(record.parts.files).filter(([path]) => path.split('/').some(isScrap)),
  );
  const isAsInstalled = (rendering: RenderedInstall): boolean => {
    const { files, vars } = identify(rendering, record.salt).parts;
    const changedFiles = changedKeys(record.parts.files, files).filter((path) => !rendering.unknownFiles.has(path));
    const changedVars = changedKeys(record.parts.vars, vars).filter((name) => isResolved(rendering.vars[name]));
    return changedFiles.length + changedVars.length === 0;
  };
  today.scraps = scraps;
  if (isAsInstalled(today)) return today;
  today.scraps = undefined;
  const problems = new Problems();
  const sorted = problems.attempt(() => renderSorted(problems));
  if (!sorted || problems.size > 0) return today;
  sorted.scraps = scraps;
  return isAsInstalled(sorted) ? sorted : today;
}
