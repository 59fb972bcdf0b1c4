// What the files on a server must hold. Anyone with access may have edited them, and later formats may add keys.
import { isTree } from '../load/tree.js';
import type { Check, InstallRecord, Journal, OutputSeal, Parts, Roster, RosterEntry, Script } from './record.js';

export type Shape = (value: unknown) => boolean;

const text: Shape = (value) => typeof value === 'string';
const number: Shape = (value) => typeof value === 'number';
const flag: Shape = (value) => typeof value === 'boolean';
const oneOf =
  (...choices: unknown[]): Shape =>
  (value) =>
    choices.includes(value);
const maybe =
  (shape: Shape): Shape =>
  (value) =>
    value === undefined || value === null || shape(value);
const listOf =
  (shape: Shape): Shape =>
  (value) =>
    Array.isArray(value) && value.every(shape);
const mapOf =
  (shape: Shape): Shape =>
  (value) =>
    isTree(value) && Object.values(value).every(shape);
const having =
  <Kind>(shapes: Partial<Record<keyof Kind, Shape>>): Shape =>
  (value) =>
    isTree(value) && Object.entries(shapes as Record<string, Shape>).every(([key, shape]) => shape(value[key]));

const half = oneOf('library', 'server');

const JOURNAL = {
  attempt: text,
  state: oneOf('started', 'done'),
  running: maybe(text),
  failed: maybe(having({ script: text, status: text })),
  reboot: maybe(text),
};

export const isJournal = having<Journal>(JOURNAL);

export const isInstallRecord = having<InstallRecord>({
  ...JOURNAL,
  digest: text,
  salt: text,
  parts: having<Parts>({ files: mapOf(text), vars: mapOf(text), addresses: text, source: text }),
  package: text,
  version: maybe(text),
  previousVersion: maybe(text),
  mode: oneOf('library', 'server', 'library-server', 'server-library', 'getfile'),
  profile: text,
  role: text,
  folder: text,
  halves: listOf(half),
  checks: listOf(having<Check>({ label: text, command: text, timeoutMs: number, intervalMs: number })),
  services: mapOf(having({ unit: text, port: maybe(number) })),
  uninstall: listOf(having<Script>({ source: half, name: text, interpreter: listOf(text) })),
  secretOutputs: listOf(text),
  seal: maybe(having<OutputSeal>({ length: number, hash: text, withSecrets: listOf(text) })),
  cluster: maybe(text),
  requires: listOf(text),
  since: number,
  installed: flag,
  admission: maybe(text),
});

export const isRoster = having<Roster>({
  serial: number,
  cluster: maybe(text),
  members: listOf(
    having<RosterEntry>({ hostname: text, serverId: text, role: text, privateIp: text, admission: text, joined: flag }),
  ),
});

export const isKept = having({ secrets: listOf(text), former: maybe(listOf(text)), shown: mapOf(text) });
