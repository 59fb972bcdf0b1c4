import { isDict, type Value } from '../values.js';

export interface Style {
  /** Writes anything but a list or a map. */
  scalar(value: Value): string;
  key(key: Value): string;
  comma: string;
  colon: string;
  /** With an indent, each item gets a line of its own. */
  indent?: string;
  hasLastComma?: boolean;
  /** Which lists get round brackets. */
  isRound?(list: Value[]): boolean;
  sort?(entries: [Value, Value][]): [Value, Value][];
}

/** Writes lists and maps in brackets, as JSON and Python do. */
export function writeNested(value: Value, style: Style, margin = ''): string {
  const inner = margin + (style.indent ?? '');
  const enclose = (opening: string, items: string[], closing: string): string => {
    if (style.indent === undefined || items.length === 0) return opening + items.join(style.comma) + closing;
    const lines = items.map((item) => inner + item).join(`${style.comma}\n`);
    return `${opening}\n${lines}${style.hasLastComma ? ',' : ''}\n${margin}${closing}`;
  };
  if (Array.isArray(value)) {
    const items = value.map((item) => writeNested(item, style, inner));
    if (style.isRound?.(value)) return enclose('(', items, items.length === 1 ? ',)' : ')');
    return enclose('[', items, ']');
  }
  if (!isDict(value)) return style.scalar(value);
  const entries = style.sort?.([...value]) ?? [...value];
  const items = entries.map(([key, child]) => style.key(key) + style.colon + writeNested(child, style, inner));
  return enclose('{', items, '}');
}
