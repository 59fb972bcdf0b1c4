import { version } from '#version';
import { Command, Option, type OutputConfiguration } from 'commander';
import { suggest } from '../../base/errors/suggest.js';
import { COMMANDS, GROUPS } from './catalogue.js';
import { FLAGS, flagSpec, type FlagName, type Flags } from './flags.js';
import { EVERYWHERE, nameOf, type CommandSpec } from './spec.js';

export interface Request {
  /** Such as `server create`. */
  name: string;
  spec: CommandSpec;
  args: string[];
  flags: Flags;
}

const examplesOf = (examples: string[]): string =>
  `\nExamples:\n${examples.map((each) => `  provisioning ${each}`).join('\n')}`;

const NO_VERIFY = ['--no-verify', 'do not look for drift, whatever the settings say'] as const;

function optionOf(name: FlagName, formats?: string[]): Option {
  const { usage, summary, choices = name === 'format' ? formats : undefined, parse } = flagSpec(name);
  const option = new Option(usage, summary);
  if (choices) option.choices(choices);
  return parse ? option.argParser(parse as (text: string) => unknown) : option;
}

/** The command line. It throws a CommanderError instead of exiting. */
export function buildProgram(onRequest: (request: Request) => void, output?: OutputConfiguration): Command {
  const specs = new Map<Command, CommandSpec>();
  const program = new Command('provisioning')
    .description('Create servers from a YAML description, and install taskservs and clusters on them over SSH.')
    .version(version, '-V, --version', 'print the version')
    .helpOption('-h, --help', 'show help')
    .exitOverride()
    .configureOutput({ outputError: () => undefined, ...output })
    .configureHelp({
      subcommandTerm: (command) => command.name(),
      visibleOptions: (command) => {
        const spec = specs.get(command);
        const names = [...(spec?.flags ?? []), ...EVERYWHERE];
        const last = [
          ...(command.parent ? [] : [new Option('-V, --version', 'print the version')]),
          new Option('-h, --help', 'show help'),
        ];
        const optionsOf = (name: FlagName): Option[] =>
          name === 'verify' ? [optionOf(name), new Option(...NO_VERIFY)] : [optionOf(name, spec?.formats)];
        return [...names.flatMap(optionsOf), ...last];
      },
    })
    .helpCommand(true)
    .addHelpText(
      'after',
      examplesOf(['init shop && cd shop', 'server create', 'cluster install --mode library-server']),
    );
  for (const name of Object.keys(FLAGS) as FlagName[]) program.addOption(optionOf(name));
  program.option(...NO_VERIFY);

  const groupOf = (name: string): Command => {
    const known = program.commands.find((command) => command.name() === name);
    if (known) return known;
    const own = COMMANDS.filter(({ usage }) => usage.startsWith(`${name} `));
    const examples = own.slice(0, 3).flatMap((spec) => spec.examples.slice(0, 1));
    const summary = GROUPS[name] ?? '';
    return program.command(name).description(summary).addHelpText('after', examplesOf(examples));
  };
  for (const spec of COMMANDS) {
    const [first = '', ...rest] = spec.usage.split(' ');
    const command = first in GROUPS ? groupOf(first).command(rest.join(' ')) : program.command(spec.usage);
    if (spec.alias) command.alias(spec.alias);
    specs.set(command, spec);
    command
      .description(spec.summary)
      .addHelpText('after', examplesOf(spec.examples))
      .action(() => {
        const flags = program.opts<Flags>();
        checkFlags(command, spec, flags);
        onRequest({ name: nameOf(spec), spec, args: command.args, flags });
      });
  }
  return program;
}

/** Pairs of flags of which one would have no effect. */
const CONFLICTS: [FlagName, FlagName][] = [
  ['check', 'diff'],
  ['check', 'exitCode'],
  ['check', 'expectPlan'],
  ['check', 'plan'],
  ['remote', 'run'],
  ['class', 'fromInventory'],
  ['schemas', 'class'],
  ['schemas', 'fromInventory'],
];

/** A flag that was silently ignored, such as --check, could cost a server. */
function checkFlags(command: Command, spec: CommandSpec, flags: Flags): void {
  const taken: string[] = [...EVERYWHERE, ...(spec.flags ?? [])];
  const stray = Object.keys(flags).find((name) => !taken.includes(name)) as FlagName | undefined;
  if (stray) command.error(`${nameOf(spec)} does not take ${optionOf(stray).long}`);
  for (const [one, other] of CONFLICTS) {
    if (flags[one] !== undefined && flags[other] !== undefined)
      command.error(`${optionOf(one).long} cannot be combined with ${optionOf(other).long}`);
  }
  if (nameOf(spec) === 'init' && flags.class === undefined && (flags.provider ?? 'local') !== 'local')
    command.error('init takes --provider only with --class');
  if (flags.format !== undefined && !spec.formats?.includes(flags.format))
    command.error(
      `--format must be one of ${spec.formats?.join(', ')}\n${suggest(flags.format, spec.formats ?? []) ?? ''}`.trim(),
    );
}
