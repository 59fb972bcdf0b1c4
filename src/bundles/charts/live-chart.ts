// One chart of a bundle during a command: what it holds for this cluster, with the values that are known by now.
import { Problems } from '../../base/errors/problems.js';
import { list } from '../../base/text/words.js';
import { fingerprintOf } from '../../config/yaml/fingerprint.js';
import { referencesIn, type Reference } from '../../config/references/deferred.js';
import { merge, textsIn, type Tree } from '../../config/yaml/tree.js';
import type { Io } from '../../engine/unit.js';
import { readFacts } from '../../packages/outputs.js';
import { build } from '../build.js';
import { isFromInfra, nameOf, type Resource } from '../bundle.js';
import type { Api } from '../kubernetes/api.js';
import { describe, identityOf, keyOf, treeAt } from '../kubernetes/object.js';
import { withSecretsNoted } from '../live/differences.js';
import { CHART } from '../live/ownership.js';
import type { BundleState } from '../live/resource-unit.js';
import { fillIn } from '../live/values.js';
import { allResourcesOf, contentsOf, type Contents } from './contents.js';
import { chooseValues, liveValue, mayHideValues, randomFields, revisionOf, withValues } from './random.js';
import { readRecord, releaseOf, type ChartRecord } from './record.js';
import { ASSUMED, capabilitiesOf, ChartTemplate } from './template.js';

export interface Rendered {
  contents: Contents;
  revision: string;
  /** As the cluster has it, and as it must be before an object changes. */
  stored: ChartRecord;
  wanted: ChartRecord;
}

export class LiveChart {
  /** The last result of `render`. */
  rendered: Rendered | undefined;
  private keys = new Set<string>();
  private readonly template: ChartTemplate;

  constructor(
    private readonly state: BundleState,
    readonly resource: Resource,
  ) {
    this.template = new ChartTemplate(state.use.bundle, resource, { mayFetch: true, signal: state.workspace.signal });
  }

  /** Whether it holds the object with this `keyOf`, in a namespace or not. */
  holds(key: string | undefined): boolean {
    return key !== undefined && this.keys.has(key);
  }

  /** Renders it, or returns a reference among its values that is not known yet. */
  async render(io?: Io): Promise<Rendered | Reference> {
    const { state, resource } = this;
    const { workspace, use, api } = state;
    this.rendered = undefined;
    const facts = await readFacts(workspace, referencesIn(resource.declared).filter(isFromInfra), io);
    const filled = await fillIn(state, resource, facts, io);
    const [unknown] = referencesIn(filled);
    if (unknown) return unknown;
    const problems = new Problems();
    const values = treeAt(build(use.bundle, resource, filled, problems).declared, 'values');
    problems.throwIfAny();

    const secret = await api?.get(resource.identity);
    if (secret) use.owner.requireOwn(secret);
    const stored = readRecord(secret);
    const renderings = await this.template.twice(values, api ? await capabilitiesOf(api) : ASSUMED);
    const { objects, random, revision } = await this.withEarlierValues(renderings, stored, api);
    const fingerprint = fingerprintOf(values);
    if (stored.values !== undefined && stored.values !== fingerprint) this.warnOfKept(renderings);
    const given = workspace.values.secretsIn(values).flatMap((text) => [text, Buffer.from(text).toString('base64')]);
    const secrets = [...given, ...textsIn(random)];
    const contents = contentsOf(
      use.bundle,
      resource,
      objects.map((object) => this.marked(object, secrets)),
    );
    // A custom kind is assumed to have a namespace, and the cluster may say otherwise.
    const identities = allResourcesOf(contents).map(({ identity }) => identity);
    this.keys = new Set(identities.flatMap((each) => [keyOf(each), keyOf({ ...each, namespace: undefined })]));
    const wanted = {
      ...stored,
      values: fingerprint,
      random,
      objects: contents.bundle.resources.map(({ identity }) => identity),
    };
    return (this.rendered = { contents, revision, stored, wanted });
  }

  /** Gives each random field the value of its live object, or else that of the record. */
  private async withEarlierValues(
    renderings: [Tree[], Tree[]],
    stored: ChartRecord,
    api: Api | undefined,
  ): Promise<{ objects: Tree[]; revision: string } & Pick<ChartRecord, 'random'>> {
    const [objects] = renderings;
    const fields = randomFields(renderings);
    const live = new Map<number, Tree | undefined>();
    for (const index of new Set(fields.map((field) => field.index))) {
      const identity = identityOf(objects[index] ?? {});
      live.set(
        index,
        await api?.get({ ...identity, namespace: identity.namespace ?? this.resource.identity.namespace }),
      );
    }
    const chosen = chooseValues(
      objects,
      fields,
      ({ index, path, place }) => liveValue(live.get(index), objects[index] ?? {}, path) ?? stored.random[place],
    );
    for (const [{ isEncoded }, value] of chosen) {
      if (isEncoded) this.state.workspace.values.markSecret([value, Buffer.from(String(value), 'base64').toString()]);
    }
    const random = Object.fromEntries([...chosen].map(([{ place }, value]) => [place, value]));
    return { objects: withValues(objects, chosen), random, revision: revisionOf(objects, fields) };
  }

  private warnOfKept(renderings: [Tree[], Tree[]]): void {
    const places = randomFields(renderings)
      .filter(mayHideValues)
      .map(({ place }) => place);
    if (places.length === 0) return;
    this.state.workspace.events.warn(
      `the chart ${nameOf(this.resource)} has new values, and keeps the hash or certificate in ${list(places, 3)}. ` +
        `If that is made from a value that has changed, delete its object and the key "random" of the ${describe(this.resource.identity)}`,
    );
  }

  private marked(object: Tree, secrets: string[]): Tree {
    const marked = merge(object, { metadata: { annotations: { [CHART]: releaseOf(this.resource.identity) } } });
    const hasSecret = secrets.length > 0 && textsIn(object).some((text) => secrets.some((each) => text.includes(each)));
    return hasSecret ? withSecretsNoted(marked) : marked;
  }
}
