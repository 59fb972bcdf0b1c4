import { ProvisioningError } from '../../errors/error.js';
import { asLabelValue } from '../../kubernetes/names.js';
import { describe, identityOf, listAt, textAt, typeOf } from '../../kubernetes/object.js';
import { merge, type Tree } from '../../load/tree.js';

const INFRA = 'provisioning/infra';
const BUNDLE = 'provisioning/bundle';
/** The version of these marks. Most controllers copy only labels or only annotations to what they derive. */
const FORMAT = 'provisioning/format';
const CLAIM_OF = 'provisioning/claim-of';

/** Which objects are a bundle's. It is written on the objects themselves, so there is no list to lose. */
export class Owner {
  private readonly labels: Record<string, string>;

  constructor(
    infraName: string,
    private readonly bundleName: string,
  ) {
    this.labels = { [INFRA]: asLabelValue(infraName), [BUNDLE]: asLabelValue(bundleName) };
  }

  get selector(): string {
    return this.pairs.join(',');
  }

  owns(object: Tree): boolean {
    return Object.entries(this.labels).every(([key, value]) => textAt(object, 'metadata', 'labels', key) === value);
  }

  /** Not merely a copy of its labels, as on the Endpoints of a Service. */
  made(object: Tree): boolean {
    return this.owns(object) && textAt(object, 'metadata', 'annotations', FORMAT) !== undefined;
  }

  /** The claims of a StatefulSet get the marks through its templates, which cannot change once it exists. */
  mark(object: Tree, live: Tree | undefined): Tree {
    const marks = (annotations: Tree): Tree => ({
      metadata: { labels: this.labels, annotations: { [FORMAT]: '1', ...annotations } },
    });
    const identity = identityOf(object);
    const templatesOf = (each: Tree | undefined): Tree[] => listAt(each, 'spec', 'volumeClaimTemplates');
    const marksClaims =
      typeOf(identity) === 'StatefulSet.apps' &&
      templatesOf(object).length > 0 &&
      templatesOf(live).every((each) => this.owns(each));
    const volumeClaimTemplates = templatesOf(object).map((template) =>
      merge(template, marks({ [CLAIM_OF]: identity.name })),
    );
    return merge(object, marks({}), marksClaims ? { spec: { volumeClaimTemplates } } : undefined);
  }

  notOwned(live: Tree): ProvisioningError {
    const identity = identityOf(live);
    const [infra, bundle] = [INFRA, BUNDLE].map((key) => textAt(live, 'metadata', 'labels', key));
    const whose = bundle
      ? `belongs to the bundle ${bundle} of the infra ${infra}`
      : `was not made by the bundle ${this.bundleName}`;
    return new ProvisioningError('not_owned', `${describe(identity)} exists already, and ${whose}`, {
      hint: `Use it with "external: true", choose another name, or hand it over with the labels ${this.pairs.join(' ')}.`,
    });
  }

  private get pairs(): string[] {
    return Object.entries(this.labels).map(([key, value]) => `${key}=${value}`);
  }
}

/** The StatefulSet that made this claim. */
export const claimantOf = (object: Tree): string | undefined => textAt(object, 'metadata', 'annotations', CLAIM_OF);
