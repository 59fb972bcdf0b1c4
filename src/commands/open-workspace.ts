import { Driver } from '../engine/driver.js';
import type { Problems } from '../base/errors/problems.js';
import { Fleet } from '../hosts/fleet.js';
import { Hosts, type ReachOptions } from '../hosts/hosts.js';
import type { Workspace } from '../hosts/workspace.js';
import { childOf, formatPath } from '../config/yaml/tree.js';
import { secretParts } from '../config/yaml/user-schema.js';
import type { Operator } from '../base/operator.js';
import { Values } from '../render/values.js';
import type { Infra } from '../config/settings/infra.js';
import { loadInfra, type LoadOptions } from '../config/settings/load.js';
import { requireSettings } from '../config/settings/locate.js';
import { unsetVariable } from '../config/settings/read.js';
import { variablesOf } from '../config/settings/variables.js';
import type { Caller } from './call.js';
import { trafficSourcesOf } from './subjects.js';

interface WorkspaceOptions extends ReachOptions, LoadOptions {
  infra?: string;
  debug?: boolean;
  skipDrain?: boolean;
  /** Promises that nothing will use the network. */
  offline: boolean;
  readOnly: boolean;
}

export const operatorOf = (caller: Caller): Operator => ({
  warn: (message) => caller.events.warn(message),
  mask: (secret) => caller.events.masker.add(secret),
  askSecret: (question) => caller.askSecret(question, caller.signal),
});

/** Mistakes in the files are noted in `problems`, so that the command can add its own before it refuses. */
export async function openWorkspace(caller: Caller, options: WorkspaceOptions, problems: Problems): Promise<Workspace> {
  const { events, signal } = caller;
  const operator = operatorOf(caller);
  const infra = await loadInfra(requireSettings(options.infra), problems, options);
  const values = new Values(infra, operator, options.offline);
  maskWrittenSecrets(infra, values);
  for (const warning of infra.warnings) events.warn(warning);
  for (const reference of infra.unset) {
    if (options.offline) events.warn(`${formatPath(reference.path)} is not set, so what depends on it is not checked`);
    else problems.include(unsetVariable(reference));
  }
  const fleet = new Fleet(infra, values, operator, signal);
  const driver = Driver.for(options, events, signal);
  const hosts = new Hosts(infra, values, fleet, operator, signal, options);
  const { debug = false, skipDrain: skipsDrain = false } = options;
  const traffic = await trafficSourcesOf(infra);
  return { infra, values, fleet, hosts, traffic, driver, events, operator, signal, debug, skipsDrain };
}

/** Masks the secrets that stand in the settings, before any message can quote the line that holds one. */
function maskWrittenSecrets(infra: Infra, values: Values): void {
  values.markSecret(infra.topologies?.secrets);
  for (const { settings } of infra.accounts.values()) values.markSecret([settings.token, settings.key?.secret]);
  for (const { settings } of infra.servers.values()) {
    values.markSecret([
      settings.sudo_password,
      childOf(settings.ssh, 'passphrase'),
      childOf(settings.ssh, 'private_key'),
    ]);
  }
  for (const install of infra.installs.values()) {
    for (const [name, { schema }] of (install.package && infra.variableSchemas.get(install.package)) ?? []) {
      values.markSecret(secretParts(schema, childOf(variablesOf(install), name) ?? childOf(install.entry.vars, name)));
    }
  }
}
