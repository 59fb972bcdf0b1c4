import { BUNDLE, type CommandSpec } from '../spec.js';

export const bundleCommands: CommandSpec[] = [
  {
    usage: 'bundle render <name>',
    completes: 'bundle',
    touches: 'nothing',
    summary: 'Print a bundle as YAML for kubectl, or write it to a folder',
    examples: ['bundle render shop --input image=localhost/web:1', 'bundle render shop --output rendered'],
    flags: ['input', 'output', 'showSecrets', 'check'],
  },
  {
    usage: 'bundle apply <name>',
    completes: 'bundle',
    touches: 'bundle',
    summary: "Apply a bundle's resources, and wait until they are ready",
    examples: ['bundle apply shop --kubeconfig staging.yaml', 'bundle apply shop --diff', 'bundle apply shop --prune'],
    flags: [...BUNDLE, 'check', 'plan', 'diff', 'prune', 'deleteVolumes'],
  },
  {
    usage: 'bundle status <name>',
    completes: 'bundle',
    touches: 'nothing',
    summary: 'Show the state of each resource; exits with 1 unless all are ready',
    examples: ['bundle status shop'],
    flags: BUNDLE,
  },
  {
    usage: 'bundle delete <name>',
    completes: 'bundle',
    touches: 'bundle',
    summary: 'Delete the objects that a bundle owns',
    examples: ['bundle delete shop', 'bundle delete shop --yes --delete-volumes'],
    flags: [...BUNDLE, 'check', 'plan', 'deleteVolumes'],
  },
];
