import { join } from 'node:path';
import { linesOf, testInfra } from '../support/infra.js';

/** Local servers, and a file that they and the operator's machine all write to as "$TRACE" in `script()`. */
export function tracedInfra(hostnames = [], { files = {}, server = {}, env = {} } = {}) {
  const servers = hostnames.map((hostname) => ({ hostname, ...server }));
  const infra = testInfra(
    { 'settings.yaml': { name: 'days', defaults_servers: { provider: 'local' }, servers }, ...files },
    { env },
  );
  const path = (name) => join(infra.folder, name);
  return {
    ...infra,
    path,
    /** Shell text that notes a line. */
    note: (text) => `echo "${text}" >>${path('trace')}`,
    /** Shell text that waits until the test, or another script, has made this file. */
    waitFor: (name) => `until [ -e ${path(name)} ] || [ ! -d ${infra.folder} ]; do sleep 0.05; done`,
    trace: () => linesOf(path('trace')),
    workflow: (name, value) => infra.write({ [`workflows/${name}.yaml`]: value }),
  };
}

export const codes = ({ errors }) => errors.map(({ code }) => code);

/** Returns a function that gives what a running command has written to this stream so far. */
export function progressOf(command, stream = 'stderr') {
  let text = '';
  command[stream].on('data', (chunk) => (text += chunk));
  return () => text;
}
