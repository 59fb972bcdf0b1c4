import { workflow as validator } from '#workflow-validator';
import type { WorkflowFile } from '../../schemas/source/workflow.js';
import { ProvisioningError, type Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { findYamlBelow, loadFile, yamlNamesBelow } from '../config/yaml/file.js';
import { readSource } from '../config/yaml/source.js';

export const workflowNames = (folders: string[]): string[] => yamlNamesBelow(folders, 'workflows');

export interface WorkflowSource {
  content: Partial<WorkflowFile>;
  text: string;
  start: Position;
}

export function readWorkflow(folders: string[], name: string, problems: Problems, position?: Position): WorkflowSource {
  const file = findYamlBelow(folders, 'workflows', name);
  if (file === undefined) {
    const hint = suggest(name, workflowNames(folders)) ?? `Write it in workflows/${name}.yaml.`;
    throw new ProvisioningError('unknown_workflow', `there is no workflow "${name}"`, { position, hint });
  }
  const source = readSource(file, position);
  // Leave `env.…` unresolved. A value put in now would be taken for part of a script, or split into words.
  const content = loadFile(file, validator, problems, position, () => undefined);
  return { content, text: source.text.replaceAll('\r\n', '\n'), start: source.positionAt(0) };
}
