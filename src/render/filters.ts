import { hostAndPort } from '../base/text/address.js';
import { quote } from '../base/text/shell.js';

/** Converts a filter's argument to text. MiniJinja passes `none` and undefined names as undefined, and maps as Map. */
function textOf(value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  return JSON.stringify(value, (_, each: unknown) => {
    if (each instanceof Map) return Object.fromEntries(each) as object;
    return typeof each === 'bigint' ? Number(each) : each;
  });
}

/** This tool's own filters. They return undefined where a value is missing, since throwing would crash the engine. */
export const FILTERS: Record<string, (...values: unknown[]) => string | undefined> = {
  quote(value) {
    const text = textOf(value);
    return text === undefined ? undefined : quote(text);
  },
  host_port(...values) {
    const [host, port] = values.map(textOf);
    return host === undefined || port === undefined ? undefined : hostAndPort(host, port);
  },
};
