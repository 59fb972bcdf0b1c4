import { structuredPatch } from 'diff';
import { changedKeys } from './digest.js';
import { UNKNOWN_TEXT } from './renderer.js';

/** A unified diff of two sets of named texts. A text that is not known at all is only named. */
export function diffOf(before: Record<string, string>, now: Record<string, string>): string {
  return changedKeys(before, now)
    .flatMap((name) => {
      const header = [`--- ${name in before ? name : '/dev/null'}`, `+++ ${name in now ? name : '/dev/null'}`];
      if (now[name] === UNKNOWN_TEXT) return [...header, UNKNOWN_TEXT];
      const { hunks } = structuredPatch(name, name, before[name] ?? '', now[name] ?? '', '', '', { context: 2 });
      return [
        ...header,
        ...hunks.flatMap((hunk) => [
          `@@ -${hunk.oldStart},${hunk.oldLines} +${hunk.newStart},${hunk.newLines} @@`,
          ...hunk.lines,
        ]),
      ];
    })
    .join('\n');
}
