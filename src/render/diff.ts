import { structuredPatch } from 'diff';
import { changedKeys } from './digest.js';

/** A unified diff of two sets of named texts. */
export function diffOf(before: Record<string, string>, now: Record<string, string>): string {
  return changedKeys(before, now)
    .flatMap((name) => {
      const { hunks } = structuredPatch(name, name, before[name] ?? '', now[name] ?? '', '', '', { context: 2 });
      return [
        `--- ${name in before ? name : '/dev/null'}`,
        `+++ ${name in now ? name : '/dev/null'}`,
        ...hunks.flatMap((hunk) => [
          `@@ -${hunk.oldStart},${hunk.oldLines} +${hunk.newStart},${hunk.newLines} @@`,
          ...hunk.lines,
        ]),
      ];
    })
    .join('\n');
}
