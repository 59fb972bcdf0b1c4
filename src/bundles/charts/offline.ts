// Renders a chart with no cluster, for the checks and for `bundle render`.
import { hasCode, toProvisioningError } from '../../base/errors/error.js';
import { asText, Deferred, referencesIn } from '../../config/references/deferred.js';
import { mapChildren, type Tree } from '../../config/yaml/tree.js';
import type { Bundle, Resource } from '../bundle.js';
import { isKnown } from '../identities.js';
import { treeAt } from '../kubernetes/object.js';
import { contentsOf, type Contents } from './contents.js';
import type { Fetching } from './source.js';
import { ASSUMED, ChartTemplate } from './template.js';

/** `filled` is the chart's declaration with the values known so far. The chart gets each other reference as text. */
export async function renderOffline(
  bundle: Bundle,
  chart: Resource,
  filled: Tree,
  fetching: Fetching,
): Promise<Contents> {
  const asPlain = (value: unknown): unknown =>
    value instanceof Deferred ? asText(value) : mapChildren(value, asPlain);
  const values = asPlain(treeAt(filled, 'values')) as Tree;
  return contentsOf(bundle, chart, await new ChartTemplate(bundle, chart, fetching).once(values, ASSUMED));
}

/** Throws a chart's mistakes. Returns why it cannot be checked yet, if that is so. */
export async function checkChart(
  bundle: Bundle,
  chart: Resource,
  filled: Tree,
  fetching: Fetching,
): Promise<string | undefined> {
  if (chart.invalid || chart.identity.kind === '' || ![chart.identity.name, chart.identity.namespace].every(isKnown))
    return undefined;
  try {
    await renderOffline(bundle, chart, filled, fetching);
    return undefined;
  } catch (caught) {
    if (hasCode(caught, 'chart_unavailable') && !fetching.mayFetch) return toProvisioningError(caught).message;
    if (hasCode(caught, 'chart_unavailable', 'pin_mismatch', 'missing_program', 'download_failed', 'unreadable_file'))
      throw caught;
    if (chart.declared.check_schema === false) return undefined;
    if (referencesIn(filled.values).length > 0) return 'it does not render without the values that are still to come';
    if (!hasCode(caught, 'render_failed')) throw caught;
    const error = toProvisioningError(caught);
    if (String(error.details).includes('proxyconnect')) return 'its schema is on the network';
    throw error.with({ hint: 'If that is only because it cannot see the cluster here, set "check_schema: false".' });
  }
}
