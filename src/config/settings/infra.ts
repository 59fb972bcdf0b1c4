import type { AccountSettings } from '../../../schemas/source/account.js';
import type { EntrySettings } from '../../../schemas/source/cluster.js';
import type { InstallMode } from '../../../schemas/source/definitions.js';
import type { Settings } from '../../../schemas/source/settings.js';
import type { Position } from '../../base/errors/error.js';
import type { Library } from '../library/library.js';
import type { Kind, Package } from '../library/package.js';
import type { Validator } from '../yaml/schema.js';
import type { Tree } from '../yaml/tree.js';
import type { ProviderType } from '../../providers/provider.js';
import type { Reference } from '../references/deferred.js';
import type { LoadBalancer } from './balancers.js';
import type { Zone } from './dns.js';
import type { Topologies } from '../topologies/topologies.js';

/** An infra's files, read and checked. Nothing here came from the network, and nothing changes once it is loaded. */
export type Infra = { readonly [Key in keyof InfraDraft]: Frozen<InfraDraft[Key]> };

type Frozen<Value> = Value extends Map<infer Key, infer Item> ? ReadonlyMap<Key, Item> : Value;

/** An infra while its files are being read. */
export interface InfraDraft {
  name: string;
  folder: string;
  file: string;
  settings: Settings;
  library: Library;
  /** Where workflows and bundles are looked up: the infra's folder, those of the files that it extends, its libraries. */
  searchFolders: string[];
  accounts: Map<string, AccountDeclaration>;
  servers: Map<string, Server>;
  clusters: Map<string, Cluster>;
  /** By step id. */
  installs: Map<string, Install>;
  balancers: Map<string, LoadBalancer>;
  /** By their names in lower case and ASCII. */
  zones: Map<string, Zone>;
  /** Each package's variables, compiled. */
  variableSchemas: Map<Package, Map<string, Validator>>;
  /** Variables that are not set, in keys that shape the infra. Only an offline check can do without them. */
  unset: Reference[];
  warnings: string[];
  /** Only where the settings have some. Their servers and clusters are among the others. */
  topologies?: Topologies;
  /** Its servers were moved to another provider, so nothing outside them may be touched. */
  isRehearsal: boolean;
}

export interface AccountDeclaration {
  name: string;
  typeName: string;
  type: ProviderType;
  /** May still hold references. */
  settings: AccountSettings;
}

export interface Server {
  hostname: string;
  renamedFrom?: string;
  account: AccountDeclaration;
  labels: Record<string, string>;
  absent: boolean;
  /** Owned by the infra, but no longer in its settings. */
  orphan?: boolean;
  /** Set for one that is absent because its number is beyond its pool's `replicas`. Only its provider knows of it. */
  surplus?: { pool: string; index: number };
  maintenance: boolean;
  protect: boolean;
  /** With the defaults merged in. May still hold references, so read it through `Values`. */
  settings: Tree;
  /** Taskservs, then clusters, as listed; what they require is added before them. */
  installs: Install[];
}

/** One package on one server. */
export interface Install {
  /** `KIND/NAME/HOSTNAME`, the id of its step. */
  id: string;
  kind: Kind;
  name: string;
  server: Server;
  packageName: string;
  /** Missing where only the server's own folder exists, or where the entry is `absent`. */
  package: Package | undefined;
  /** The cluster's shared keys, with the server's entry over them. `vars` may still hold references. */
  entry: EntrySettings;
  profile: string;
  /** Empty for a taskserv. */
  role: string;
  mode: InstallMode | undefined;
  absent: boolean;
  /** True for a member whose server's changes are no concern of the other members, as in the cluster `backups`. */
  standsAlone?: boolean;
  /** Taskservs on the same server. */
  requires: Install[];
  after: Install[];
  locate: () => Position | undefined;
}

export interface Cluster {
  name: string;
  package: Package | undefined;
  roles: string[];
  /** Without the absent ones: by role, then as listed. */
  members: Install[];
  /** With the absent ones. */
  entries: Install[];
}

export const installId = (kind: Kind, name: string, hostname: string): string => `${kind}/${name}/${hostname}`;

export const serverStepId = (hostname: string): string => `server/${hostname}`;

/** The members that can lead, and whose outputs are the cluster's. */
export const firstRoleOf = (cluster: Cluster): Install[] =>
  cluster.members.filter((member) => member.role === cluster.members[0]?.role);

export function freezeInfra(infra: InfraDraft): Infra {
  for (const server of infra.servers.values()) freezeServer(server);
  for (const cluster of infra.clusters.values()) {
    for (const part of [cluster, cluster.members, cluster.entries]) Object.freeze(part);
  }
  return Object.freeze(infra);
}

export function freezeServer(server: Server): Server {
  for (const part of [server.installs, ...server.installs]) Object.freeze(part);
  return Object.freeze(server);
}
