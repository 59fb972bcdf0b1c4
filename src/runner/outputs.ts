export interface ParsedOutputs {
  values: Map<string, string>;
  /** Never quotes the line, which may hold a secret. */
  mistake?: string;
}

/** Reads `key=value` lines and `key<<END` … `END` blocks. A later value wins. */
export function parseOutputs(text: string): ParsedOutputs {
  const values = new Map<string, string>();
  const lines = text.split(/\r?\n/);
  for (let index = 0; index < lines.length; index++) {
    const line = lines[index] ?? '';
    if (line.trim() === '') continue;
    const [, key, separator, rest = ''] = /^([A-Za-z_][\w-]*)(=|<<)(.*)$/s.exec(line) ?? [];
    if (key === undefined || key === '__proto__')
      return { values, mistake: `line ${index + 1} is not key=value or key<<END` };
    const end = separator === '=' ? index : lines.indexOf(rest, index + 1);
    if (end < 0 || (separator === '<<' && rest === ''))
      return { values, mistake: `the value of ${key} has no closing line` };
    values.set(key, separator === '=' ? rest : lines.slice(index + 1, end).join('\n'));
    index = end;
  }
  return { values };
}
