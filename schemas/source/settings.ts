import Type, { type Static } from 'typebox';
import { account } from './account.js';
import { backups } from './backups.js';
import { balancer } from './balancer.js';
import { cluster } from './cluster.js';
import {
  closed,
  flag,
  format,
  mapOf,
  matching,
  name,
  optional,
  presence,
  text,
  texts,
  variables,
} from './definitions.js';
import { zone } from './dns.js';
import { defaults, servers } from './server.js';
import { hostnamePart, topology } from './topology.js';

const bundleEntry = closed(
  optional({
    with: variables('Its inputs'),
    cluster: name("The cluster of the infra that it is applied to. Default: the bundle's own"),
    kubeconfig: text('In place of a cluster of the infra: a kubeconfig file'),
    context: text("Default: the kubeconfig's current one"),
    state: presence,
  }),
  'A use of bundles/NAME.yaml',
);

const gitLibrary = closed(
  {
    git: matching('^[^\\s-]', 'a URL or a path', 'The repository'),
    ...optional({
      ref: matching(
        '^\\w[\\w./+-]*$',
        'a branch, a tag or a commit',
        'What `library update` pins. Default: its main branch',
      ),
      path: matching(
        '^(?!/|(.*/)?\\.\\.(/|$))',
        'a path within the repository',
        "The library's folder. Default: the top",
      ),
    }),
  },
  'A folder, or a library in git, which provisioning.lock pins',
);

export type GitLibrary = Static<typeof gitLibrary>;

const libraryPath = Type.Unsafe<string | GitLibrary>({ ...gitLibrary, type: ['string', 'object'] });

export const settings = Type.Object(
  optional({
    name: name('Labels all that this infra owns. Required, and never inherited'),
    format,
    extends: texts('Files merged under this one. Maps merge; other values are replaced'),
    required_version: text('The versions of the tool that may run this infra, as a range'),
    verify: flag('True: every plan, apply and install also looks for drift, as with --verify'),
    library_paths: Type.Array(libraryPath, {
      description: "Searched after the infra's `library/` and before the built-in library",
    }),
    created_clusters_dirpath: text('Where rendered files of clusters are kept. Expands ./, ~ and NOW'),
    created_taskservs_dirpath: text('The same for taskservs'),
    secrets: closed(
      optional({
        files: texts('SOPS files; later ones win. Default: secrets.sops.yaml'),
        commands: mapOf(
          Type.Array(Type.String(), { minItems: 1, description: 'A program and its arguments. No shell reads them' }),
          'By name, the commands that print a secret',
        ),
      }),
      'Secrets',
    ),
    defaults_servers: defaults,
    providers: mapOf(account, 'Named accounts', name('An account')),
    clusters: mapOf(cluster, 'What the members of each cluster share', name('A cluster')),
    topologies: mapOf(topology, 'Pools of servers, each set made from a class', hostnamePart('A topology')),
    bundles: mapOf(bundleEntry, 'The bundles that are part of plan and apply', name('A bundle')),
    servers,
    backups,
    load_balancers: mapOf(balancer, 'TCP load balancers in front of servers', hostnamePart('A load balancer')),
    dns: mapOf(zone, 'DNS records, by the name of their zone'),
  }),
  { additionalProperties: false, patternProperties: { '^x-': {} }, description: "An infra's settings.yaml" },
);

export type Settings = Static<typeof settings>;
