import { createHash } from 'node:crypto';
import type { ClassFile } from '../../../schemas/source/class.js';
import type { ServerSettings } from '../../../schemas/source/server.js';
import { oncePerObject } from '../../base/memo.js';
import { canonicalJson, childOf, mapChildren } from '../yaml/tree.js';
import type { Marks } from '../../providers/provider.js';
import type { Pool } from './pool.js';
import { schemasAt } from './variables.js';

// A server's labels say what it was made from, each in at most 60 characters:
//   origin     1.RRRRRDDDDDDDDMMMMM.NAME_VERSION   digests of the release, the class's content and the memberships
//   immutable  1.NNNVVVVNNNVVVV…                   a digest of each immutable variable's name and value
const FORMAT = '1';
const ORIGIN = /^1\.(\w{5})(\w{8})(\w{5})\.(.*)$/;
const LONGEST_LABEL = 60;
const MOST_FIELDS = 8;
/** Only this many count, since `keepsMemberships` tries every subset of them. */
const MOST_MEMBERSHIPS = 12;
const ALPHABET = '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';

interface Stamp {
  /** Stands for the class's name and version, and which of its pools it is. */
  release: string;
  content: string;
  memberships: string;
  /** The name and version for people; a long one is cut short. */
  title: string;
}

export type TopologyMarks = Pick<Marks, 'origin' | 'immutable'>;

export function marksOf(pool: Pool, server: ServerSettings): TopologyMarks {
  const { release, content } = identityOf(pool);
  const { name, definition } = pool.topology.class;
  const digests = `${FORMAT}.${release}${content}${digest(membershipsOf(pool, server), 5)}.`;
  const version = definition.version.replace(/[^A-Za-z0-9.-]/g, '-').slice(0, 20);
  const title = `${name.slice(0, LONGEST_LABEL - digests.length - version.length - 1)}_${version}`;
  const fields = fieldsOf(pool).map(({ key, value }) => key + value);
  return {
    origin: digests + title.replace(/[.-]+$/, ''),
    immutable: fields.length > 0 ? `${FORMAT}.${fields.join('')}` : undefined,
  };
}

/** Undefined for a format that this version does not know. */
export function readStamp(origin: string | undefined): Stamp | undefined {
  const [, release, content = '', memberships = '', title = ''] = ORIGIN.exec(origin ?? '') ?? [];
  return release === undefined
    ? undefined
    : { release, content, memberships, title: title.replace(/_([^_]*)$/, ' $1') };
}

const contentOf = oncePerObject((definition: ClassFile) => digest(withoutProse(definition), 8));

export function identityOf({ topology: { class: found }, className }: Pool): Pick<Stamp, 'release' | 'content'> {
  return {
    release: digest([found.name, found.definition.version, className], 5),
    content: contentOf(found.definition),
  };
}

/** True if the server is still in each of the class's clusters that it was in, with the same package and role. */
export function keepsMemberships(pool: Pool, server: ServerSettings, stamp: Stamp): boolean {
  const subsets: string[][] = [[]];
  for (const membership of membershipsOf(pool, server)) subsets.push(...subsets.map((each) => [...each, membership]));
  return subsets.some((subset) => digest(subset, 5) === stamp.memberships);
}

/** The immutable variables whose values are not those in the label. One that it does not mention is new. */
export function changedVariables(pool: Pool, label: string | undefined): string[][] {
  const stored = label?.slice(FORMAT.length + 1).match(/\w{7}/g) ?? ([] as string[]);
  return fieldsOf(pool)
    .filter(({ key, value }) => stored.some((field) => field.startsWith(key)) && !stored.includes(key + value))
    .map(({ names }) => names);
}

/** One field of the label for each immutable variable. If there are too many, the rest share the last field. */
function fieldsOf({ topology, providerType, vars }: Pool): { names: string[]; key: string; value: string }[] {
  const schemas = Object.entries(schemasAt(topology.class.definition, providerType));
  const all = schemas.flatMap(([name, { immutable }]) => (immutable ? [name] : [])).sort();
  const groups = [...all.slice(0, MOST_FIELDS - 1).map((name) => [name]), all.slice(MOST_FIELDS - 1)];
  return groups
    .filter((names) => names.length > 0)
    .map((names) => {
      const values = names.map((name) => vars[name]);
      return { names, key: digest(names, 3), value: digest(values, 4) };
    });
}

function membershipsOf({ topology }: Pool, { clusters = [] }: ServerSettings): string[] {
  const memberships = clusters.flatMap((entry) => {
    const { name, role } = typeof entry === 'string' ? { name: entry, role: undefined } : entry;
    const shared = childOf(topology.clusters, name);
    return shared ? JSON.stringify([name, childOf(shared, 'package'), role]) : [];
  });
  return memberships.sort().slice(0, MOST_MEMBERSHIPS);
}

/** The class without its descriptions and `init`. They change no server, so they may be edited within a version. */
function withoutProse(definition: ClassFile): unknown {
  const bare = (part: unknown): unknown =>
    mapChildren(part, (value, key) => (key === 'description' ? undefined : value));
  const inEach = (parts: unknown): unknown => mapChildren(parts, bare);
  const { init, ...rest } = definition;
  const { variables, pools, patches, providers } = rest;
  return {
    ...(bare(rest) as object),
    variables: inEach(variables),
    pools: inEach(pools),
    patches: inEach(patches),
    providers: mapChildren(providers, (own) => ({ ...(own as object), variables: inEach(childOf(own, 'variables')) })),
  };
}

function digest(value: unknown, length: number): string {
  const bytes = createHash('sha256').update(canonicalJson(value)).digest().subarray(0, length);
  return [...bytes].map((byte) => ALPHABET[byte % ALPHABET.length]).join('');
}
