import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { reportWithPlan } from '../support/agreement.js';
import { provisioning } from '../support/command.js';
import { testFolder, writeFiles } from '../support/folders.js';

export const containers = (keys = {}) => ({ main: { image: 'localhost/web:1', ...keys } });
/** There is no node, so only a workload without pods becomes ready. */
export const idle = (keys?, own?) => ({ kind: 'Deployment', replicas: 0, containers: containers(keys), ...own });

/** An infra whose bundle `main` has a namespace of its own. Results are by the step's path in the bundle. */
export function liveInfra(server, resources, { files = {}, settings = {}, head = {} } = {}) {
  const cwd = testFolder();
  const namespace = `t-${randomUUID().slice(0, 8)}`;
  const write = (now, own = { space: { kind: 'Namespace', name: namespace } }) =>
    writeFiles(cwd, { 'bundles/main.yaml': { namespace, ...head, resources: { ...own, ...now } } });
  writeFiles(cwd, { 'settings.yaml': { name: namespace, ...settings }, ...files });
  write(resources);
  const run = async (args, options = {}) => {
    const env = { KUBECONFIG: server.kubeconfig, ...options.env };
    const report = async (words) => {
      const { stdout, exitCode, all } = await provisioning([...words, '--json'], { cwd, ...options, env });
      return { ...JSON.parse(stdout), exitCode, all };
    };
    const { steps = [], items = [], errors = [], ...rest } = await reportWithPlan(args, report);
    const byPath = (list) =>
      Object.fromEntries(
        list.map((each) => [each.id.replace('resource/main/', '').replace(`/${namespace}`, ''), each]),
      );
    const summary = Object.fromEntries(
      Object.entries(byPath(steps)).map(([path, { action, status }]) => [path, `${action} ${status}`]),
    );
    return {
      ...rest,
      errors,
      steps: byPath(steps),
      items: byPath(items),
      summary,
    };
  };
  const bundle = (command, ...args) => run(['bundle', command, 'main', ...args]);
  const succeed = async (...args) => {
    const result = await bundle(...args);
    expect(result.exitCode, result.all).toBe(0);
    return result;
  };
  const kubectl = (args, input?) => server.kubectl([`--namespace=${namespace}`, ...args], input);
  return {
    cwd,
    namespace,
    write,
    run,
    bundle,
    succeed,
    kubectl,
    get: (...args) => server.get(`--namespace=${namespace}`, ...args),
  };
}
