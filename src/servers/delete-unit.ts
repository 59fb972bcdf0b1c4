import type { Change, Links, Loss, Unit } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { Refusal } from '../base/errors/problems.js';
import type { Workspace } from '../hosts/workspace.js';
import type { Machine } from '../providers/provider.js';
import type { Server } from '../config/settings/infra.js';
import { deleteMachine } from './power.js';
import { namesOf } from '../base/text/words.js';

interface DeleteOptions {
  deleteVolumes: boolean | undefined;
  reason: string | undefined;
  /** The clusters whose members all go. */
  whole: string[];
}

export function deleteUnit(
  workspace: Workspace,
  server: Server,
  links: Links,
  { deleteVolumes, reason, whole }: DeleteOptions,
): Unit<Machine | undefined, Change & { machine?: string; volumes?: string[] }> {
  return {
    ...links,
    intent: 'delete',
    losses: [serverLoss(workspace, server, 'delete', deleteVolumes)],
    check: () => ({ action: 'delete', status: 'planned', reason }),
    observe: () => workspace.fleet.machineOf(server),
    decide: (machine) =>
      machine
        ? { action: 'delete', machine: machine.id, volumes: deleteVolumes ? volumeNames(machine) : [] }
        : { action: 'none' },
    describe: ({ action }) => (action === 'none' ? 'it does not exist' : reason),
    preview: ({ volumes = [] }) => ({ note: describeVolumes(volumes) }),
    disrupts: (_change, machine) => machine && { type: 'delete', server, whole },
    apply: (_change, machine, io) => machine && deleteMachine(workspace, server, machine, deleteVolumes, io),
  };
}

export const volumeNames = (machine: Machine | undefined): string[] => namesOf(machine?.volumes ?? []);

export const describeVolumes = (names: string[]): string | undefined =>
  names.length > 0 ? `deletes its volumes: ${names.join(', ')}` : undefined;

export function serverLoss(
  { fleet }: Workspace,
  server: Server,
  verb: 'delete' | 'replace',
  deleteVolumes: boolean | undefined,
): Loss {
  let text = `${verb} the server ${server.hostname}`;
  if (deleteVolumes) {
    const names = volumeNames(fleet.knownMachine(server));
    text += verb === 'delete' ? ' with its volumes' : ', and delete its volumes';
    if (names.length > 0) text += ` (${names.join(', ')})`;
  }
  return { text, isData: true, hostname: server.hostname };
}

/** A machine's own mark protects it until the settings say `protect: false`. */
export function refuseProtected({ fleet }: Workspace, servers: Server[]): void {
  const errors = [...new Set(servers)].flatMap((server) => {
    const isLifted = !server.orphan && server.settings.protect === false;
    if (!server.protect && (isLifted || !fleet.knownMachine(server)?.marks.protect)) return [];
    return new ProvisioningError('protected', `${server.hostname} is protected`, {
      hint: `Write "protect: false" for it in the settings${server.orphan ? ', with "state: absent"' : ''}.`,
    });
  });
  if (errors.length > 0) throw new Refusal(errors);
}
