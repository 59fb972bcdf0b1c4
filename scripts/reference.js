// The reference pages, from the schemas, the catalogue of commands and the error codes.
import { importSource } from './import-source.js';
import { limitsPage } from './limits-page.js';
import { code, table, typeOf } from './markdown.js';
import { loadSchemas } from './schemas.js';

const NOTICE = '<!-- Written by "npm run generate". -->';

/** File name → content. */
export async function referenceFiles() {
  const { published } = await loadSchemas();
  const pages = {
    commands: await commandsPage(),
    errors: await errorsPage(),
    limits: await limitsPage(),
    settings: keysPage('settings.yaml', '[Settings](../concepts/settings.md)', published.settings, {
      'defaults_servers.': 'servers[].',
      'topologies.NAME.server.': 'servers[].',
      'topologies.NAME.pools.NAME.server.': 'servers[].',
    }),
    package: keysPage('package.yaml', '[Writing a package](../guides/packages.md)', published.package),
    workflow: keysPage("a workflow's file", '[Workflows](../guides/workflows.md)', published.workflow),
  };
  return Object.entries(pages).map(([name, parts]) => [
    `docs/reference/${name}.md`,
    `${[NOTICE, ...parts].join('\n\n')}\n`,
  ]);
}

async function commandsPage() {
  const { COMMANDS } = await importSource('src/commands/catalogue/catalogue.ts');
  const { FLAGS } = await importSource('src/commands/catalogue/flags.ts');
  const { EVERYWHERE } = await importSource('src/commands/catalogue/spec.ts');
  const flagList = (names) => names.map((name) => code(/--[\w-]+/.exec(FLAGS[name].usage)[0])).join(', ');
  const commands = COMMANDS.flatMap(({ usage, summary, alias, flags, formats, examples }) => [
    `### ${code(usage)}`,
    [
      `${summary}.`,
      ...(alias ? [`Also called ${code(alias)}.`] : []),
      ...(flags ? [`Flags: ${flagList(flags)}.`] : []),
      ...(formats ? [`Formats: ${formats.map(code).join(', ')}.`] : []),
    ].join(' '),
    ['```sh', ...examples.map((example) => `provisioning ${example}`), '```'].join('\n'),
  ]);
  const flags = Object.values(FLAGS)
    .map(({ usage, summary, choices }) => [code(usage), choices ? `${summary}: ${choices.join(', ')}` : summary])
    .sort(([a], [b]) => a.split('--')[1].localeCompare(b.split('--')[1], 'en'));
  return [
    '# Command reference',
    `[Flags](#flags) go before or after the command. Every command takes ${flagList(EVERYWHERE)}.`,
    '## Commands',
    ...commands,
    '## Flags',
    table(['Flag', 'Meaning'], flags),
  ];
}

async function errorsPage() {
  const { ERROR_CODES } = await importSource('src/base/errors/codes.ts');
  const rows = Object.entries(ERROR_CODES).map(([name, [cause, remedy]]) => [code(name), cause, remedy]);
  return [
    '# Error codes',
    'Every error has a `code` in `--json` output and in the library API. Codes are stable, and the wording of messages is not. An outside provider may add codes of its own.',
    table(['Code', 'Cause', 'Remedy'], rows),
  ];
}

/** `sameAs` maps the start of a path to another whose keys it shares. */
function keysPage(file, guide, schema, sameAs = {}) {
  const rowsBelow = (node, prefix) => {
    if (sameAs[prefix]) return [[code(`${prefix}*`), '', `The keys of ${code(sameAs[prefix].slice(0, -1))}`]];
    if (node.items) return rowsBelow(node.items, `${prefix.slice(0, -1)}[].`);
    if (node.additionalProperties?.type) return rowsBelow(node.additionalProperties, `${prefix}NAME.`);
    return Object.entries(node.properties ?? {}).flatMap(([key, child]) => [
      [code(prefix + key), typeOf(child) + (node.required?.includes(key) ? ', required' : ''), child.description ?? ''],
      ...rowsBelow(child, `${prefix}${key}.`),
    ]);
  };
  return [
    `# The keys of ${file}`,
    `${guide} explains how they work together. \`[]\` is an item of a list, and \`NAME\` a key of your choice.`,
    table(['Key', 'Value', 'Meaning'], rowsBelow(schema, '')),
  ];
}
