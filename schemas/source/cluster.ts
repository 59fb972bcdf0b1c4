import type { Static } from 'typebox';
import { entryBackup } from './backups.js';
import { closed, installMode, name, optional, presence, scriptLimits, text, texts, variables } from './definitions.js';

const entry = {
  profile: name('The subfolder of the package to run. Default: `default`'),
  install_mode: installMode,
  vars: variables('Values for the scripts and templates'),
  needs: texts('Ids of steps that must finish first, such as `taskserv/postgres/db-1`'),
  state: presence,
  renamed_from: name('Its former name. The server keeps what is installed under that'),
  target_save_path: text('Where mode `getfile` puts what it brings back. Default: `fetched/HOSTNAME/NAME/`'),
  backup: entryBackup,
  ...scriptLimits,
};

export const taskservEntry = closed(
  {
    name: name('The taskserv'),
    ...optional({
      package: name('The package. Default: the name of the taskserv'),
      ...entry,
      version: text('The versions that are acceptable, as a range'),
    }),
  },
  'A package for this server alone',
);

export const clusterEntry = closed(
  {
    name: name('The cluster'),
    ...optional({ ...entry, role: name("One of the package's roles. Default: its first") }),
  },
  "This server's membership of a cluster",
);

export const cluster = closed(
  optional({
    package: name('The package. Default: the name of the cluster'),
    version: text('The versions that are acceptable, as a range'),
    profile: entry.profile,
    renamed_from: entry.renamed_from,
    install_mode: installMode,
    vars: variables('Values for every member'),
    backup: entryBackup,
    ...scriptLimits,
  }),
  'What the members of a cluster share',
);

export type ClusterSettings = Static<typeof cluster>;
export type EntrySettings = Static<typeof taskservEntry> & Static<typeof clusterEntry>;
