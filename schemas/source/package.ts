import Type, { type Static } from 'typebox';
import {
  closed,
  duration,
  flag,
  mapOf,
  matching,
  name,
  names,
  optional,
  outputs,
  port,
  scriptLimits,
  text,
  texts,
  variableName,
} from './definitions.js';

export const healthCheck = closed(
  optional({
    command: text('A shell command that must exit with 0. It has the environment of the scripts'),
    http: text('A URL that must answer with a status below 400'),
    tcp: text('A port, or HOST:PORT, that must accept a connection'),
    file: text('A path that must exist'),
    roles: names('Clusters: the roles that it applies to. Default: all'),
    timeout: duration('How long it may take to pass. Default: 60s'),
    interval: duration('The pause between attempts. Default: 1s'),
  }),
  'One of `command`, `http`, `tcp` or `file`, run on the server',
);

export const service = closed(
  {
    unit: text('The systemd unit'),
    ...optional({ port: port('Where it listens'), roles: names('Clusters: the roles that run it. Default: all') }),
  },
  'Something that the package keeps running',
);

const scriptPath = (description: string): Type.TString =>
  matching('^(\\w[\\w.-]*/)*\\w[\\w.-]*$', "a path within the profile's folder, such as drain.sh", description);

const hooks = closed(
  optional({
    before_rollout: scriptPath('Clusters: runs on one member, with the new files, before any member changes'),
    prefetch: scriptPath('Clusters: downloads what a newcomer needs, while another member starts the cluster'),
    drain: scriptPath('Takes work off this server before it goes down'),
    undrain: scriptPath('Lets work come back, once all is healthy again'),
  }),
  'Scripts that run around a change',
);

const action = closed(
  { script: scriptPath('Editing it reinstalls nothing'), ...optional({ description: text('One line') }) },
  'A script to run by name',
);

const backup = closed(
  {
    save: scriptPath('Writes a consistent copy into the folder $PROVISIONING_BACKUP'),
    restore: scriptPath('Puts that copy back. The install runs again afterwards'),
    ...optional({
      verify: scriptPath('Proves a copy usable, without touching live data'),
      before_restore: scriptPath('Has ended on all members before `restore` begins on any'),
      identity: scriptPath("Prints what tells this data from another server's, such as an id that lies with it"),
      stream: matching(
        '^\\w[\\w.-]*$',
        'a file name, such as dump.sql',
        'The copy is one file of this name, which `save` prints and the others read from standard input',
      ),
      roles: names('Clusters: the roles that hold the data. Default: all'),
      each_member: flag('Clusters: true if each member has data of its own. Otherwise one saves for all'),
      when: text('A variable. While it is empty, there is nothing to save'),
    }),
  },
  'How its data is saved, where the settings have `backups`',
);

export const manifest = closed(
  optional({
    version: text('A semantic version'),
    description: text('One line'),
    vars: mapOf(
      Type.Unsafe<Record<string, unknown>>({ type: 'object' }),
      'A JSON Schema per variable. One with no default is required; `secret: true` masks it; `roles` keeps it from the other roles of a cluster; `upload: true` sends the file or folder that it names',
      variableName,
    ),
    templates: Type.Unsafe<'ansible'>({ enum: ['ansible'], description: 'Renders its .j2 files as Ansible does' }),
    privileged: flag('True: needs root, and is refused on a `local` server'),
    platforms: texts(
      'The systems that it runs on, as ID-VERSION_ID of os-release, or like-ID. Globs are allowed. Default: any',
    ),
    requires: mapOf(Type.String(), 'Taskservs or capabilities → version range. A missing taskserv is added', name('')),
    after: names('Taskservs or capabilities that come first if the server has them'),
    conflicts: names('Taskservs or capabilities that the server must not have'),
    provides: names('Capabilities that other packages can name'),
    outputs: outputs('What the scripts write to $PROVISIONING_OUTPUT'),
    health: Type.Array(healthCheck, { description: 'An install is done when these pass' }),
    services: mapOf(service, 'What the package keeps running', name('A service')),
    include: texts('Files of a library to send along, by their path in it'),
    roles: names('Clusters: the roles, in install order'),
    disruptive: flag(
      'True: its server drains before it is updated or its service is restarted. False: an update interrupts nothing',
    ),
    hooks,
    backup,
    actions: mapOf(action, 'What `taskserv run` and `cluster run` can run', name('An action')),
    ...scriptLimits,
  }),
  "A package's package.yaml",
);

export type Manifest = Static<typeof manifest>;
export type HealthCheck = Static<typeof healthCheck>;
