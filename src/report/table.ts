import { oneLine } from '../base/text/printable.js';
import type { Screen } from './style.js';
import { widthOf, wrap } from './width.js';

const GAP = '  ';
const NARROWEST_LAST_COLUMN = 24;

/** Aligned columns. The last is plain text, and wraps; where too little room is left, it goes below its row. */
export function table(screen: Screen, rows: string[][], header?: string[]): string[] {
  const all = header ? [header, ...rows] : rows;
  const widths = (all[0] ?? [])
    .slice(0, -1)
    .map((_, column) => all.reduce((most, row) => Math.max(most, widthOf(row[column] ?? '')), 0));
  const indent = widths.reduce((sum, width) => sum + width + GAP.length, 0);
  return all.flatMap((row) => {
    const start = widths
      .map((width, column) => (row[column] ?? '') + ' '.repeat(width - widthOf(row[column] ?? '')) + GAP)
      .join('');
    const last = row.at(-1) ?? '';
    const goesBelow = screen.width - indent < NARROWEST_LAST_COLUMN && indent + widthOf(last) > screen.width;
    const margin = goesBelow ? 4 : indent;
    const wrapped = wrap(last, screen.width - margin);
    const first = goesBelow ? '' : (wrapped[0] ?? '');
    const rest = goesBelow ? wrapped : wrapped.slice(1);
    const lines = [(start + first).trimEnd(), ...rest.map((line) => ' '.repeat(margin) + line)];
    return row === header ? lines.map((line) => screen.colour.dim(line)) : lines;
  });
}

/** A row for each label that has values. */
export function factTable(
  screen: Screen,
  facts: Record<string, string[] | undefined>,
  join: (values: string[]) => string,
): string[] {
  const rows: string[][] = [];
  for (const [label, values] of Object.entries(facts)) if (values?.length) rows.push([label, oneLine(join(values))]);
  return table(screen, rows);
}
