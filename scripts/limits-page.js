// The page of limits, with the figures that the code enforces.
import { importSource } from './import-source.js';
import { table } from './markdown.js';

export async function limitsPage() {
  const { LIMITS, formatBytes } = await importSource('src/base/limits.ts');
  const figure = (name, value) => (name.endsWith('Bytes') ? formatBytes(value) : value.toLocaleString('en'));
  const most = Object.fromEntries(Object.entries(LIMITS).map(([name, value]) => [name, figure(name, value)]));
  const limits = (rows) => table(['What', 'At most'], rows);
  return [
    '# Limits',
    'This page lists the largest inputs that the tool takes. The limits lie far above real use. They are there so that a runaway input, such as a template that loops without end, gets a quick refusal that names the limit.',
    '`test/load/limits.test.ts` tries the limits on files and templates with 512 MB of heap.',
    '## Files',
    'These hold for settings, manifests, classes, bundles, workflows and secrets.',
    limits([
      ['Size', most.yamlFileBytes],
      ['Tokens: words, signs, escapes, spaces and line ends', `${most.yamlTokens}, or about 120,000 lines`],
      ['Nesting', `${most.yamlDepth} levels`],
      ['With aliases expanded', `${most.yamlValues} values and references, and ${most.yamlTextBytes} of text`],
      ['Files that `extends` leads to', `${most.extendedFiles}, each counted as often as it is reached`],
      ['References in one text', most.referencesInText],
      ['What references copy into one value', `${most.yamlValues} parts, and ${most.yamlTextBytes} of text`],
      ['Checking a value against a schema that you wrote', `${most.computeSeconds} seconds`],
      ['Mistakes reported at once', most.mistakes],
    ]),
    '## An infra',
    limits([
      ['Servers', most.servers],
      ['Resources in a bundle, nested too', most.bundleResources],
      ['Bundles inside each other', `${most.bundleDepth} levels`],
      ['A bundle, with references filled in', most.bundleBytes],
      ['Operations in a workflow, nested too', most.workflowOperations],
      ["Files in a package's folder", `${most.packageFiles}, of any size`],
      ['Files, folders and links in an upload', `${most.uploadFiles}, of any size`],
      ['Files that one install watches', most.watchedPaths],
      ['A variable', `${most.variableBytes}, which is what Linux allows in an environment`],
    ]),
    '## Templates',
    limits([
      ['Size', most.templateBytes],
      ['Words and signs in its tags', most.templateTokens],
      ['One render', `${most.templateWork} steps, and ${most.computeSeconds} seconds`],
      ['Memory for one render', most.templateMemoryBytes],
      ['A rendered file', most.renderedBytes],
      ['All rendered files', `${most.allRenderedBytes}. A file that is the same as for the server before counts once`],
    ]),
    'Within a render, a text has at most 64 MB, a list 8,000,000 items, and a `range` 100,000.',
    '## Output',
    limits([
      ["A script's outputs", most.outputBytes],
      ['A reply from a server or from Kubernetes', most.replyBytes],
    ]),
    "A script's log has no limit. Plain progress shows its first 2,000 lines or 512 KB.",
  ];
}
