// What the generated parts of the manual share.
export const code = (text) => `\`${text}\``;

export function table(head, rows) {
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [head, head.map(() => '---'), ...rows].map(line).join('\n');
}

const TYPE_WORDS = { string: 'text', object: 'map', array: 'list', integer: 'whole number', boolean: 'true or false' };

export function typeOf({ type = 'any', enum: values }) {
  if (values) return values.map(code).join(', ');
  return [type]
    .flat()
    .map((name) => TYPE_WORDS[name] ?? name)
    .join(' or ');
}
