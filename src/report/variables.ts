import type { Tree } from '../config/yaml/tree.js';
import { asText } from '../config/references/deferred.js';
import { oneLine } from '../base/text/printable.js';
import { list } from '../base/text/words.js';
import type { Screen } from './style.js';
import { table } from './table.js';

/** The variables of a package or a class, after an empty line. */
export function variableTable(screen: Screen, schemas: Record<string, Tree>): string[] {
  const rows = Object.entries(schemas).map(([key, schema]) => {
    const choices = Array.isArray(schema.enum) ? `One of ${list(schema.enum.map(asText), 8, 'or')}.` : '';
    const about = [
      asText(schema.description ?? '').replace(/[^.]$/, '$&.'),
      choices,
      describeDefault(schema),
      schema.secret ? 'Secret.' : '',
      schema.immutable ? 'Immutable.' : '',
    ];
    return [key, [schema.type ?? 'any'].flat().map(asText).join('|'), about.filter(Boolean).join(' ')].map(oneLine);
  });
  return rows.length > 0 ? ['', ...table(screen, rows, ['VARIABLE', 'TYPE', 'MEANING'])] : [];
}

function describeDefault(schema: Tree): string {
  if (!('default' in schema)) return 'Required.';
  if (schema.default === null) return 'Optional.';
  return `Default: ${schema.secret && schema.default ? '***' : JSON.stringify(schema.default)}.`;
}
