import { hostAndPort } from '../text/address.js';
import { quote } from '../text/shell.js';

/** The engine hands over `none` and an undefined name alike, and a map as a Map. */
const textOf = (value: unknown): string | undefined =>
  typeof value === 'string'
    ? value
    : JSON.stringify(value, (_, each: unknown) =>
        each instanceof Map ? (Object.fromEntries(each) as object) : typeof each === 'bigint' ? Number(each) : each,
      );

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
