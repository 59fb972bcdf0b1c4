import { posix } from 'node:path';
import { hasCode, ProvisioningError } from '../../base/errors/error.js';
import { Memo } from '../../base/memo.js';
import { merge, type Tree } from '../../config/yaml/tree.js';
import type { Client } from './client.js';
import type { KindFacts } from './kinds.js';
import { identityOf, listAt, textAt, treeAt, typeOf, type ObjectRef } from './object.js';

export const FIELD_MANAGER = 'provisioning';
const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';
const PAGE = '500';

/** The pauses between attempts, while waiting for something in the cluster. */
export const BACKOFF = { firstMs: 50, factor: 1.5, longestMs: 1000 };

export interface ServedKind extends KindFacts {
  verbs: string[];
}

interface Selection {
  namespace?: string;
  labels?: string;
  fields?: string;
  metadataOnly?: boolean;
}

/** The objects of one cluster. */
export class Api {
  private readonly versions = new Memo<Promise<Tree>>();

  constructor(readonly client: Client) {}

  /** Looks up a kind. Returns undefined if the cluster does not serve it, such as before its definition is applied. */
  async kind({ apiVersion, kind }: Pick<ObjectRef, 'apiVersion' | 'kind'>): Promise<ServedKind | undefined> {
    const wasCached = this.versions.has(apiVersion);
    const found = (await this.kindsOf(apiVersion)).find((each) => each.kind === kind);
    if (found || !wasCached) return found;
    this.versions.forget(apiVersion);
    return (await this.kindsOf(apiVersion)).find((each) => each.kind === kind);
  }

  /** Each kind that can be listed and deleted, once. `silent` names the API versions that did not answer. */
  async allKinds(): Promise<{ kinds: ServedKind[]; silent: string[] }> {
    const { kinds, silent } = await this.discover();
    // Keep the first version of each kind, because a group lists its preferred version first.
    const usable = kinds.filter(({ verbs }) => verbs.includes('list') && verbs.includes('delete'));
    const byType = new Map(usable.reverse().map((kind) => [typeOf(kind), kind]));
    return { kinds: [...byType.values()].reverse(), silent };
  }

  /** Every kind in every version, and the API versions that did not answer. */
  async discover(): Promise<{ kinds: ServedKind[]; silent: string[] }> {
    const groups = listAt(await this.client.request('/apis'), 'groups');
    const versions = groups.flatMap((group) => listAt(group, 'versions'));
    const apiVersions = ['v1', ...versions.map(({ groupVersion }) => String(groupVersion))];
    const silent: string[] = [];
    const lists = await Promise.all(
      apiVersions.map((apiVersion) =>
        this.kindsOf(apiVersion).catch((error: unknown) => {
          if (!hasCode(error, 'kubernetes_refused', 'kubernetes_forbidden')) throw error;
          silent.push(apiVersion);
          return [];
        }),
      ),
    );
    return { kinds: lists.flat(), silent };
  }

  async get(identity: ObjectRef): Promise<Tree | undefined> {
    const kind = await this.kind(identity);
    return kind && this.client.request(pathOf(kind, identity)).catch(ignoreNotFound);
  }

  /** Lists objects, and adds the `apiVersion` and `kind` that the API leaves out of a list's items. */
  async list(kind: KindFacts, { namespace, labels, fields, metadataOnly }: Selection): Promise<Tree[]> {
    const items: Tree[] = [];
    let next: string | undefined;
    do {
      const query = { labelSelector: labels, fieldSelector: fields, limit: PAGE, continue: next };
      const page = await this.client
        .request(pathOf(kind, { namespace }), { query, accept: metadataOnly ? METADATA_ONLY : undefined })
        .catch(ignoreNotFound);
      items.push(...listAt(page, 'items').map((item) => ({ ...item, apiVersion: kind.apiVersion, kind: kind.kind })));
      next = textAt(page, 'metadata', 'continue') || undefined;
    } while (next);
    return items;
  }

  /**
   * Applies on the server side, and fails if the object has changed or appeared since it was `seen`. For a new object
   * it sends the resourceVersion 1, which the cluster ignores when it creates, and which no existing object has.
   */
  async apply(identity: ObjectRef, object: Tree, seen: Tree | undefined, isDryRun: boolean): Promise<Tree> {
    const kind = await this.kind(identity);
    if (!kind) {
      const message = `the cluster has no kind ${identity.kind} in ${identity.apiVersion}`;
      const hint =
        'Add its CustomResourceDefinition to the bundle, or name the resource that installs it under "needs".';
      throw new ProvisioningError('unknown_kind', message, { hint });
    }
    const metadata = {
      resourceVersion: textAt(seen, 'metadata', 'resourceVersion') ?? '1',
      namespace: kind.namespaced ? identity.namespace : undefined,
      // Clear these, since an object that was exported from a cluster still has them.
      uid: undefined,
      managedFields: undefined,
    };
    const dryRun = isDryRun ? 'All' : undefined;
    return this.client.request(pathOf(kind, identity), {
      method: 'PATCH',
      query: { fieldManager: FIELD_MANAGER, force: 'true', fieldValidation: 'Strict', dryRun },
      body: merge(object, { metadata }),
    });
  }

  /** Rewrites who manages which field of an object, unless it has changed since it was `seen`. */
  async setManagers(seen: Tree, managedFields: Tree[]): Promise<Tree> {
    const resourceVersion = textAt(seen, 'metadata', 'resourceVersion');
    return this.client.request(await this.pathOf(seen), {
      method: 'PATCH',
      contentType: 'application/merge-patch+json',
      body: { metadata: { resourceVersion, managedFields } },
    });
  }

  /** An object as it was at its deletion. The cluster keeps the changes since it was `seen` for a minute or more. */
  async lastStateOf(seen: Tree): Promise<Tree | undefined> {
    const query = {
      watch: 'true',
      timeoutSeconds: '1',
      resourceVersion: textAt(seen, 'metadata', 'resourceVersion'),
      fieldSelector: `metadata.name=${identityOf(seen).name}`,
    };
    const reply = await this.client.request(posix.dirname(await this.pathOf(seen)), { query });
    const deletion = listAt(reply, 'events').find(({ type }) => type === 'DELETED');
    return deletion && treeAt(deletion, 'object');
  }

  private async pathOf(live: Tree): Promise<string> {
    const identity = identityOf(live);
    return pathOf((await this.kind(identity)) as ServedKind, identity);
  }

  /** Deletes the object with this uid, and no other of its name. It remains until all that it owns is gone. */
  async delete(identity: ObjectRef, uid: string): Promise<void> {
    const kind = await this.kind(identity);
    if (!kind) return;
    const body = { propagationPolicy: 'Foreground', preconditions: { uid } };
    await this.client.request(pathOf(kind, identity), { method: 'DELETE', body }).catch((error: unknown) => {
      if (!hasCode(error, 'kubernetes_not_found', 'kubernetes_conflict')) throw error;
    });
  }

  private async kindsOf(apiVersion: string): Promise<ServedKind[]> {
    const reply = this.versions.get(apiVersion, () => this.client.request(rootOf(apiVersion)));
    return listAt(await reply.catch(ignoreNotFound), 'resources')
      .filter(({ name }) => !String(name).includes('/'))
      .map(({ name, kind, namespaced, verbs }) => ({
        apiVersion,
        kind: String(kind),
        plural: String(name),
        namespaced: namespaced === true,
        verbs: Array.isArray(verbs) ? verbs.map(String) : [],
      }));
  }
}

function ignoreNotFound(error: unknown): undefined {
  if (!hasCode(error, 'kubernetes_not_found')) throw error;
  return undefined;
}

function rootOf(apiVersion: string): string {
  return `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion.split('/').map(encodeURIComponent).join('/')}`;
}

function pathOf(kind: KindFacts, { namespace, name }: { namespace?: string; name?: string }): string {
  const scope = kind.namespaced && namespace !== undefined ? ['namespaces', namespace] : [];
  const segments = [...scope, kind.plural, ...(name === undefined ? [] : [name])];
  return `${rootOf(kind.apiVersion)}/${segments.map(encodeURIComponent).join('/')}`;
}
