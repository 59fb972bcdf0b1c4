import { randomInt } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { refusal } from '../base/errors/problems.js';
import type { Kind } from '../config/library/package.js';
import { findYaml } from '../config/yaml/file.js';
import { schemaLine } from './editor-schemas.js';

const NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$/;

/** Writes a small infra that works at once. Returns the files. */
export function initInfra(folder: string): string[] {
  refuseExisting(folder);
  return writeNew(folder, {
    'library/clusters/hello/package.yaml': `${schemaLine(folder, 'package', join(folder, 'library/clusters/hello'))}
version: 1.0.0
description: Leaves a greeting on each member
vars:
  greeting: { type: string, default: Hello }
health:
  - file: ~/hello.txt
`,
    'library/clusters/hello/default/hello.txt.j2': `{{ vars.greeting }} from {{ server.hostname }}, one of {{ cluster.members | length }}.\n`,
    'library/clusters/hello/default/install.sh': `# Runs on every member, in a folder that holds this package's rendered files.\ncp hello.txt "$HOME/hello.txt"\necho "$HOME/hello.txt" >>"$PROVISIONING_WATCH"\n`,
    'library/clusters/hello/default/uninstall.sh': `rm -f "$HOME/hello.txt"\n`,
    'clusters/hello/web-1/default/install.sh': `# Runs on web-1 alone, in the modes that include the server's own folder.\necho "$PROVISIONING_HOSTNAME has a script of its own." >>"$HOME/hello.txt"\n`,
    // Last, so that an init which was cut short does not pass for an infra.
    'settings.yaml': `${schemaLine(folder, 'settings')}
#
#   provisioning server create
#   provisioning cluster install --mode library-server
#   provisioning server exec -- cat hello.txt
#   provisioning destroy

# Labels all that this infra owns. Keep it unique, and do not change it later.
name: ${uniqueName(folder)}

# Every plan and apply also looks for what was changed by hand.
verify: true

# Any server key, for all servers.
defaults_servers:
  # SSH endpoints on this machine, which run scripts as you: no sandbox.
  # For servers that you have already, write "static" and give each a network_public_ip.
  provider: local
  clusters: [hello] # library/clusters/hello

# What the members of a cluster share.
clusters:
  hello:
    vars:
      greeting: Hello

servers:
  - hostname: web-1 # has its own folder too: clusters/hello/web-1
  - hostname: web-2
`,
  });
}

export function refuseExisting(folder: string): void {
  const existing = findYaml(join(folder, 'settings'));
  if (existing)
    throw refusal('exists', `${existing} exists already`, { hint: 'Name another folder: provisioning init DIR.' });
}

export function newPackage(infraFolder: string, kind: Kind, name: string): string[] {
  if (!NAME.test(name))
    throw refusal('usage', `"${name}" cannot be a name`, {
      hint: 'Use letters, digits, dots, dashes and underscores.',
    });
  const folder = join(infraFolder, 'library', `${kind}s`, name);
  if (existsSync(folder)) throw refusal('exists', `${folder} exists already`);
  return writeNew(folder, {
    'package.yaml': `${schemaLine(infraFolder, 'package', folder)}
version: 0.1.0
description: What ${name} sets up, in one line

# Each variable reaches the scripts as $VAR_NAME, and the templates as vars.name.
vars:
  message: { type: string, default: installed }

# An install is done when these pass. "provisioning ${kind} test ${name}" tries the whole package.
health:
  - file: ~/${name}.conf
`,
    [`default/${name}.conf.j2`]: `message = {{ vars.message }} on {{ server.hostname }}\n`,
    'default/install.sh': `# Runs under "sh -e", among this package's rendered files. It must be safe to run twice.\ncp ${name}.conf "$HOME/${name}.conf"\n\n# --verify reports it if a watched file changes.\necho "$HOME/${name}.conf" >>"$PROVISIONING_WATCH"\n`,
    'default/uninstall.sh': `rm -f "$HOME/${name}.conf"\n`,
  });
}

export function writeNew(folder: string, files: Record<string, string>): string[] {
  const entries = Object.entries(files).map(([path, text]) => [join(folder, path), text] as const);
  const [taken] = entries.find(([file]) => existsSync(file)) ?? [];
  if (taken !== undefined) throw refusal('exists', `${taken} exists already, and is not overwritten`);
  for (const [file, text] of entries) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text, { flag: 'wx' });
  }
  return entries.map(([file]) => file);
}

export function uniqueName(folder: string): string {
  const stem = basename(folder)
    .normalize('NFKD')
    .toLowerCase()
    .replace(/\p{M}/gu, '')
    .replace(/[^a-z0-9]+/g, '-');
  const suffix = randomInt(36 ** 3, 36 ** 4).toString(36);
  return `${stem.slice(0, 30).replace(/^-|-$/g, '') || 'infra'}-${suffix}`;
}
