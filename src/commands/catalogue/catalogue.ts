import { bundleCommands } from './groups/bundle.js';
import { classCommands } from './groups/class.js';
import { infraCommands } from './groups/infra.js';
import { packageCommands } from './groups/packages.js';
import { serverCommands } from './groups/server.js';
import { serviceCommands } from './groups/service.js';
import { workflowCommands } from './groups/workflow.js';
import type { CommandSpec } from './spec.js';

export const GROUPS: Record<string, string> = {
  server: 'Create, reach and delete servers',
  taskserv: 'Packages for one server',
  cluster: 'Packages across member servers',
  bundle: 'Kubernetes resources',
  workflow: 'Run graphs of operations',
  service: 'What the packages keep running',
  class: 'Templates for pools of servers',
  topology: 'Pools of servers that are made from a class',
};

export const COMMANDS: CommandSpec[] = [
  ...infraCommands,
  ...serverCommands,
  ...packageCommands,
  ...bundleCommands,
  ...workflowCommands,
  ...serviceCommands,
  ...classCommands,
];
