// The throwaway infra on which a package is tested.
import { realpathSync } from 'node:fs';
import { resolve, sep } from 'node:path';
import { unlessThrows } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { isFolder } from '../../config/library/folder.js';
import type { Library } from '../../config/library/library.js';
import type { Kind, Package } from '../../config/library/package.js';
import { matcherOfAny } from '../../config/settings/select.js';
import { entriesOf, merge, positionOf, valueAt, type Tree } from '../../config/yaml/tree.js';

const SYSTEMS = ['debian-12', 'debian-13', 'ubuntu-24.04'];

export interface TestSubject {
  kind: Kind;
  found: Package;
  library: Library;
  provider: string;
  /** The infra's own account of that name, if it has one. */
  account: unknown;
  /** Values for its variables, which take the place of defaults and examples. */
  given: Tree;
}

/** How the infra differs from its first state. */
export interface Variation {
  /** What becomes of a second member of each role. */
  second?: 'present' | 'absent';
  hasBackups?: boolean;
  /** True lists no server. */
  isEmpty?: boolean;
}

export class TestSettings {
  private readonly roles: (string | undefined)[];
  private readonly vars: Tree;
  /** The taskservs that it requires, which may need examples of their own. */
  private readonly required: Tree[] = [];

  constructor(
    private readonly name: string,
    private readonly subject: TestSubject,
    problems: Problems,
  ) {
    const { found, library, given } = subject;
    this.roles = found.manifest.roles ?? [undefined];
    this.vars = merge(examplesOf(found, given, problems), given);
    const packages = new Set([found]);
    for (const { manifest } of packages) {
      const others = Object.keys(manifest.requires ?? {}).flatMap(
        (each) => library.find('taskserv', each, problems) ?? [],
      );
      for (const other of others) packages.add(other);
    }
    for (const other of [...packages].slice(1).reverse())
      this.required.push({ name: other.name, vars: examplesOf(other, {}, problems, true) });
  }

  /** `folder` is one on this machine, where a local server can keep backups. */
  build({ second, hasBackups, isEmpty }: Variation, folder: string): Tree {
    const { kind, found, library, provider, account } = this.subject;
    const server = (role: string | undefined, index: number): Tree => {
      const entry = {
        name: found.name,
        role,
        vars: this.vars,
        profile: found.profiles.includes('default') ? undefined : found.profiles[0],
      };
      const packages =
        kind === 'taskserv'
          ? { taskservs: [...this.required, entry] }
          : { taskservs: this.required, clusters: [entry] };
      return { hostname: `test-${index + 1}`, provider, ...packages };
    };
    const seconds = second
      ? this.roles.map((role, index) => ({ ...server(role, this.roles.length + index), state: second }))
      : [];
    const repository = provider === 'local' ? `${folder}/backups` : '/var/backups/package-test';
    return {
      name: this.name,
      library_paths: library.roots
        .slice(0, -1)
        .map((root) => root.folder)
        .filter(isFolder),
      providers: { [provider]: account ?? accountFor(provider, found) },
      servers: isEmpty ? [] : [...this.roles.map(server), ...seconds],
      backups: hasBackups ? { repository, password: 'only-for-this-test', schedule: 'yearly' } : undefined,
    };
  }
}

/** A container of a system that the package runs on. */
function accountFor(provider: string, { manifest: { platforms } }: Package): Tree {
  const system = platforms && SYSTEMS.find(matcherOfAny(platforms));
  return provider === 'container' && system ? { base_image: `docker.io/library/${system.replace('-', ':')}` } : {};
}

/** The first example of each variable that needs one: it has no default, or an empty one. */
function examplesOf(
  { name, folder, manifest, defaults = {} }: Package,
  given: Tree,
  problems: Problems,
  onlyRequired = false,
): Tree {
  const vars: Tree = {};
  for (const [variable, schema] of Object.entries(manifest.vars ?? {})) {
    const hasDefault = 'default' in schema || variable in defaults;
    const isEmpty = typeof schema.default === 'object' ? entriesOf(schema.default).length === 0 : schema.default === '';
    if (variable in given || (hasDefault && (onlyRequired || !isEmpty))) continue;
    const example = valueAt(schema, 'examples', 0);
    if (schema.upload && example !== undefined) {
      // A package from elsewhere must not pick up the operator's files.
      const path = unlessThrows(() => realpathSync(resolve(folder, example as string)));
      if (path?.startsWith(realpathSync(folder) + sep)) vars[variable] = path;
      else
        problems.add('invalid_value', 'the example of an upload must be a path within the package', {
          position: positionOf(schema, 'examples'),
        });
    } else if (example !== undefined) {
      vars[variable] = example;
    } else if (!hasDefault) {
      problems.add('missing_variable', `the variable "${variable}" of ${name} has no default and no example`, {
        position: positionOf(manifest.vars, variable, 'key'),
        hint: `Add "examples: [VALUE]" to it, or pass --var ${variable}=VALUE.`,
      });
    }
  }
  return vars;
}
