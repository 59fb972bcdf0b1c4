// Filters that write and read JSON and YAML.
import { parse, type ScalarTag } from 'yaml';
import { unlessThrows } from '../../base/errors/error.js';
import { parseJson } from '../../base/text/json.js';
import type { Context } from '../context.js';
import { toJson } from '../formats/json.js';
import { spell } from '../formats/spelling.js';
import { readPlainScalar } from '../formats/yaml-scalars.js';
import { toYaml } from '../formats/yaml.js';
import { define, onText } from '../parameters.js';
import { isTruthy, type Callable, type Value } from '../values.js';

const NOT_ASCII = /[^ -~\n]/g;
const PLAIN_SCALARS: ScalarTag = { tag: '!plain', default: true, test: /^(?!<<$)/, resolve: readPlainScalar };

function indentOf(context: Context, indent: Value): string | undefined {
  if (indent === null || typeof indent === 'string') return indent ?? undefined;
  context.reserve(context.integer(indent), 'text');
  return ' '.repeat(Math.max(0, context.integer(indent)));
}

const pythonJson = (usualIndent: Value, usuallySorts: boolean): Callable =>
  define(
    'value indent? sort_keys? ensure_ascii? separators?',
    (context, value, indent = usualIndent, sorts = usuallySorts, isAscii = true, separators = null) => {
      const usual = [indent === null ? ', ' : ',', ': '];
      const given = separators === null || usualIndent !== null ? [] : context.items(separators);
      const [comma = '', colon = ''] = (given.length > 0 ? given : usual).map((each) => context.text(each));
      const escapes = isTruthy(isAscii) ? NOT_ASCII : undefined;
      return toJson(context, value, {
        indent: indentOf(context, indent),
        comma,
        colon,
        sortsKeys: isTruthy(sorts),
        escapes,
      });
    },
  );

/** Jinja's own filter, which is also safe within HTML. */
const tojson = define('value indent?', (context, value, given = null) => {
  if (context.isAnsible) {
    const layout = { indent: indentOf(context, given), comma: given === null ? ', ' : ',', colon: ': ' };
    return toJson(context, value, { ...layout, sortsKeys: true, escapes: /[^ -~\n]|[<>&']/g });
  }
  const indent = given === false ? undefined : indentOf(context, given === true ? 2n : given);
  return toJson(context, value, { indent, comma: ',', colon: indent === undefined ? ':' : ': ', escapes: /[<>&']/g });
});

const pythonYaml = (usualIndent: bigint, usualBrackets: Value): Callable =>
  define(
    'value indent? width? default_flow_style? sort_keys? explicit_start?',
    (context, value, given = usualIndent, columns = 80n, brackets = usualBrackets, sorts = true, start = false) => {
      // As in Ansible, a size that is out of range counts as the usual one.
      const indent = given !== null && context.integer(given) > 1 && context.integer(given) < 10 ? Number(given) : 2;
      let width = columns === null ? 80 : context.integer(columns);
      if (width <= 2 * indent) width = width < 0 ? Infinity : 80;
      const usesBrackets = brackets === null ? undefined : isTruthy(brackets);
      return toYaml(context, value, {
        indent,
        width,
        usesBrackets,
        sortsKeys: isTruthy(sorts),
        hasStartMark: isTruthy(start),
      });
    },
  );

export function pprint(context: Context, value: Value): string {
  if (context.isAnsible) throw context.unsupported('the filter pprint', 'Use to_nice_json or to_nice_yaml.');
  return spell(context, value, { indent: '    ', comma: ',', hasLastComma: true });
}

/** The parser's own message would quote the text, which may hold a secret. */
function read(context: Context, format: string, work: () => unknown): Value {
  const value = unlessThrows(work);
  if (value === undefined) throw context.error(`this is not ${format}`);
  return value as Value;
}

export const DATA_FILTERS: Record<string, Callable> = {
  tojson,
  to_json: pythonJson(null, false),
  to_nice_json: pythonJson(4n, true),
  to_yaml: pythonYaml(2n, null),
  to_nice_yaml: pythonYaml(4n, false),
  pprint: define('value', pprint),
  // JSON is read as YAML, which keeps the order of keys and tells 1 from 1.0.
  from_json: onText('', (context, text) => {
    const options = {
      schema: 'json',
      mapAsMap: true,
      intAsBigInt: true,
      uniqueKeys: false,
      logLevel: 'error',
    } as const;
    return read(context, 'JSON', () => (parseJson(text) === undefined ? undefined : parse(text, options)));
  }),
  from_yaml: define('value', (context, value) => {
    if (typeof value !== 'string') return value;
    const options = { schema: 'failsafe', customTags: [PLAIN_SCALARS], mapAsMap: true, merge: true, uniqueKeys: false };
    return read(context, 'YAML', () => parse(value, { ...options, logLevel: 'error' }));
  }),
};
