// Ansible's lookup(…), for the plugins that need nothing outside the package.
import type { Source } from '../../config/yaml/source.js';
import type { RenderSession } from '../render.js';
import type { Lookup } from '../scope.js';
import { Unset, type Args, type Callable, type Value } from '../values.js';

const OPTIONS: Record<string, string> = { vars: 'default', template: 'template_vars', file: '' };
const OTHER_FUNCTIONS = ['query', 'q', 'now', 'cycler', 'lipsum'];

export function lookupFunction(session: RenderSession, name: string, variables: Lookup): Callable | undefined {
  if (name === 'lookup') return (_, args) => lookUp(session, args, variables);
  if (!OTHER_FUNCTIONS.includes(name)) return undefined;
  throw session.context.unsupported(`the function ${name}`);
}

function lookUp(session: RenderSession, { positional, named }: Args, variables: Lookup): Value {
  const { context, request } = session;
  const [written = '', term = '', ...others] = positional;
  const plugin = context.text(written).replace(/^ansible\.(builtin|legacy)\./, '');
  if (!Object.hasOwn(OPTIONS, plugin)) {
    const hint = 'Give the value as a variable. The settings can take it from ${{ env.NAME }} or ${{ secrets.NAME }}.';
    throw context.unsupported(`lookup('${plugin}')`, hint);
  }
  const option = [...named.keys()].find((key) => key !== OPTIONS[plugin]);
  if (option !== undefined || others.length > 0)
    throw context.unsupported(`lookup('${plugin}') with ${option ?? 'several terms'}`);
  const name = context.text(term);
  if (plugin === 'vars') {
    const value = variables(name);
    if (value !== undefined && !(value instanceof Unset)) return value;
    return named.has('default') ? (named.get('default') ?? null) : context.unset(name);
  }
  const source: Source | undefined = request.find(name, request.source);
  if (!source) throw context.error(`the package has no file "${name}"`);
  if (plugin === 'file') return source.text.trimEnd();
  const given = [...context.dict(named.get('template_vars') ?? new Map<Value, Value>())];
  return session.render(
    source,
    undefined,
    given.map(([key, value]) => [context.text(key), value]),
  );
}
