// Turns a chart and its values into objects, with `helm template`.
import { setTimeout as sleep } from 'node:timers/promises';
import { Memo } from '../../base/memo.js';
import { fingerprintOf } from '../../config/yaml/fingerprint.js';
import { positionOf, type Tree } from '../../config/yaml/tree.js';
import { nameOf, type Bundle, type Resource } from '../bundle.js';
import type { Api } from '../kubernetes/api.js';
import { DEFINITION, identityOf, listAt, textAt, typeOf } from '../kubernetes/object.js';
import { printedObjects } from '../kubernetes/read-objects.js';
import { toYaml } from '../kubernetes/write-yaml.js';
import { withEncodedData } from '../live/fields.js';
import { NO_NETWORK, runProgram } from '../programs.js';
import { releaseOf } from './record.js';
import { locateChart, type Fetching } from './source.js';

/** What a chart can ask about its cluster. */
export interface Capabilities {
  version: string;
  /** Such as `apps/v1` and `apps/v1/Deployment`. */
  apis: string[];
}

/** Where no cluster can be asked. */
export const ASSUMED: Capabilities = { version: 'v1.34.0', apis: [] };

export async function capabilitiesOf(api: Api): Promise<Capabilities> {
  const [{ gitVersion }, { kinds, silent }] = await Promise.all([api.client.request('/version'), api.discover()]);
  const apis = kinds.flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]);
  return { version: String(gitVersion), apis: [...apis, ...silent] };
}

/** Renders one chart of a bundle. It remembers its results, so that all parts of a command see the same random values. */
export class ChartTemplate {
  private readonly renderings = new Memo<Promise<Tree[]>>();
  /** By their text. Two renderings share most documents, and large ones are slow to parse. */
  private readonly documents = new Memo<Tree[]>();
  private renderedAt = 0;

  constructor(
    private readonly bundle: Bundle,
    private readonly chart: Resource,
    private readonly fetching: Fetching,
  ) {}

  /**
   * Renders it twice, so that what is random shows as a difference. The second comes in a later second and in
   * another time zone, so that the time and today's date do too.
   */
  async twice(values: Tree, capabilities: Capabilities): Promise<[Tree[], Tree[]]> {
    // A chart may ask for kinds that it defines itself. They count as there, so that the next run gives the same.
    const defined = (await this.once(values, capabilities)).flatMap(apisDefinedBy);
    const all = { ...capabilities, apis: [...capabilities.apis, ...defined] };
    const first = await this.once(values, all);
    await sleep(Math.max(0, Math.ceil(this.renderedAt / 1000) * 1000 - Date.now()));
    return [first, await this.once(values, all, 'Etc/GMT-14')];
  }

  once(values: Tree, { version, apis }: Capabilities, timeZone = 'Etc/GMT+12'): Promise<Tree[]> {
    const { bundle, chart, fetching } = this;
    const flags = [`--kube-version=${version}`, ...[...new Set(apis)].sort().map((each) => `--api-versions=${each}`)];
    const input = toYaml(values);
    return this.renderings.get(fingerprintOf([input, flags, timeZone]), async () => {
      const position = positionOf(chart.declared, 'chart');
      const path = await locateChart(bundle, chart, fetching);
      const release = [releaseOf(chart.identity), path, `--namespace=${chart.identity.namespace}`];
      const text = await runProgram({
        program: 'helm',
        // The values go through standard input, so they are on no command line and in no file.
        args: ['template', ...release, '--values=-', '--include-crds', '--skip-tests', ...flags],
        input,
        env: { TZ: timeZone, ...(!fetching.mayFetch && NO_NETWORK) },
        purpose: `render the chart ${nameOf(chart)}`,
        position,
        signal: fetching.signal,
      });
      this.renderedAt = Date.now();
      const parse = (document: string): Tree[] => printedObjects('helm', document, position).map(withEncodedData);
      return text.split(/^(?=---$)/m).flatMap((document) => this.documents.get(document, () => parse(document)));
    });
  }
}

function apisDefinedBy(object: Tree): string[] {
  if (typeOf(identityOf(object)) !== DEFINITION) return [];
  const served = listAt(object, 'spec', 'versions').filter((version) => version.served === true);
  const apiVersions = served.map(({ name }) => `${textAt(object, 'spec', 'group')}/${String(name)}`);
  return apiVersions.flatMap((each) => [each, `${each}/${textAt(object, 'spec', 'names', 'kind')}`]);
}
