import type { Problems } from '../errors/problems.js';
import type { EventStream } from '../events/stream.js';
import { Fleet } from '../hosts/fleet.js';
import { Hosts, type ReachOptions } from '../hosts/hosts.js';
import { childOf, formatPath } from '../load/tree.js';
import { secretParts } from '../load/user-schema.js';
import type { Operator } from '../operator.js';
import { RenderedCopies } from '../render/keep.js';
import { Values } from '../render/values.js';
import { loadInfra, type LoadOptions } from '../settings/load.js';
import { requireSettings } from '../settings/locate.js';
import { unsetVariable } from '../settings/read.js';
import { variablesOf } from '../settings/variables.js';
import type { Workspace } from '../steps/run.js';

export interface Surroundings {
  events: EventStream;
  operator: Operator;
  signal: AbortSignal;
}

export interface WorkspaceOptions extends ReachOptions, LoadOptions {
  infra?: string;
  /** Promises that nothing will use the network. */
  offline?: boolean;
}

/** Mistakes in the files are noted in `problems`, so that the caller can add its own before it refuses. */
export async function openWorkspace(
  surroundings: Surroundings,
  options: WorkspaceOptions,
  problems: Problems,
): Promise<Workspace> {
  const { events, operator, signal } = surroundings;
  const infra = await loadInfra(requireSettings(options.infra), problems, options);
  const values = new Values(infra, operator, options.offline ?? false);
  const fleet = new Fleet(infra, values, operator, signal);
  const workspace: Workspace = {
    ...surroundings,
    infra,
    values,
    fleet,
    hosts: new Hosts(infra, values, fleet, operator, signal, options),
    copies: new RenderedCopies(infra, events.masker),
  };
  maskWrittenSecrets(workspace);
  for (const warning of infra.warnings) events.warn(warning);
  for (const reference of infra.unset) {
    if (options.offline) events.warn(`${formatPath(reference.path)} is not set, so what depends on it is not checked`);
    else problems.include(unsetVariable(reference));
  }
  return workspace;
}

/** Before any message can quote the line that holds one. */
function maskWrittenSecrets({ infra, values }: Workspace): void {
  values.markSecret(infra.topologies?.secrets);
  for (const { settings } of infra.accounts.values()) values.markSecret(settings.token);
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
