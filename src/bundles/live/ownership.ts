import { ProvisioningError } from '../../base/errors/error.js';
import { asLabelValue } from '../kubernetes/names.js';
import { describe, identityOf, keyOf, listAt, textAt, typeOf } from '../kubernetes/object.js';
import { merge, type Tree } from '../../config/yaml/tree.js';
import { describeInstance, isSameInstance, type BundleInstance } from '../instance.js';

const INFRA = 'provisioning/infra';
const BUNDLE = 'provisioning/bundle';
/** The version of these marks. It is an annotation, so that an object with only a copy of the labels lacks it. */
const FORMAT = 'provisioning/format';
const CURRENT_FORMAT = '1';
const INSTANCE = 'provisioning/instance';
const LISTED = 'provisioning/listed';
const CLAIM_OF = 'provisioning/claim-of';
/** On the record of a Job's completion: the Job's name. */
export const RECORD_OF = 'provisioning/record-of';
/** On the objects of a chart: the name of its release. */
export const CHART = 'provisioning/chart';

/** Who owns an object. The marks are on the object itself, so there is no list to lose. */
export interface OwnerMarks {
  /** These two are the values of labels, so a long name is shortened. */
  infra: string | undefined;
  bundle: string | undefined;
  instance: BundleInstance;
  /** True if the settings listed the bundle. It is then deleted once they no longer do. */
  isListed: boolean;
}

const labelOf = (object: Tree, key: string): string | undefined => textAt(object, 'metadata', 'labels', key);
export const annotationOf = (object: Tree, key: string): string | undefined =>
  textAt(object, 'metadata', 'annotations', key);

export function marksOf(object: Tree): OwnerMarks {
  return {
    infra: labelOf(object, INFRA),
    bundle: labelOf(object, BUNDLE),
    instance: new Map(new URLSearchParams(annotationOf(object, INSTANCE))),
    isListed: annotationOf(object, LISTED) === 'true',
  };
}

export const selectorOf = (infraName: string): string => `${INFRA}=${asLabelValue(infraName)}`;

/** False for an object that has only a copy of the labels, such as the Endpoints of a Service. */
export const isMarked = (object: Tree): boolean => annotationOf(object, FORMAT) !== undefined;

/** The `keyOf` the object that this one stays and goes with: a claim's StatefulSet, or the Job of a record. */
export function parentOf(object: Tree): string | undefined {
  const { namespace } = identityOf(object);
  const [set, job] = [annotationOf(object, CLAIM_OF), annotationOf(object, RECORD_OF)];
  if (set) return keyOf({ apiVersion: 'apps/v1', kind: 'StatefulSet', name: set, namespace });
  return job && keyOf({ apiVersion: 'batch/v1', kind: 'Job', name: job, namespace });
}

/** The error for marks of another version, which may mean something else. */
export function formatError(object: Tree): ProvisioningError | undefined {
  if ((annotationOf(object, FORMAT) ?? CURRENT_FORMAT) === CURRENT_FORMAT) return undefined;
  return new ProvisioningError('newer_record', `${describe(identityOf(object))} was applied by a newer provisioning`, {
    hint: 'Upgrade, and set required_version so that everyone does.',
  });
}

/** One instance of a bundle, which marks what it applies, and touches nothing else. */
export class BundleOwner {
  private readonly labels: Record<string, string>;

  constructor(
    infraName: string,
    private readonly bundleName: string,
    readonly instance: BundleInstance,
    readonly isListed: boolean,
  ) {
    this.labels = { [INFRA]: asLabelValue(infraName), [BUNDLE]: asLabelValue(bundleName) };
  }

  /** Whether the marks are this bundle's, in whichever instance. */
  isSameBundle({ infra, bundle }: OwnerMarks): boolean {
    return infra === this.labels[INFRA] && bundle === this.labels[BUNDLE];
  }

  /** A listed bundle owns its earlier listed instances too, since the settings can list a bundle only once. */
  owns(marks: OwnerMarks): boolean {
    return (
      this.isSameBundle(marks) && ((this.isListed && marks.isListed) || isSameInstance(this.instance, marks.instance))
    );
  }

  requireOwn(live: Tree): void {
    const objection = this.objectionTo(live);
    if (objection) throw objection;
  }

  /** Why this object may not be changed. */
  objectionTo(live: Tree): ProvisioningError | undefined {
    const marks = marksOf(live);
    if (this.owns(marks)) return formatError(live);
    const { infra, bundle, instance } = marks;
    const pairs = Object.entries(this.labels).map(([key, value]) => `${key}=${value}`);
    let whose = `was not made by the bundle ${this.bundleName}`;
    let hint = `Use it with "external: true", choose another name, or hand it over with the labels ${pairs.join(' ')}.`;
    if (this.isSameBundle(marks)) {
      whose = `belongs to the bundle ${bundle}${describeInstance(instance)}`;
      hint = `Give each instance a name of its own for it, or delete that one first. Removing the annotation ${INSTANCE} hands it over.`;
    } else if (bundle) {
      whose = `belongs to the bundle ${bundle} of the infra ${infra}`;
    }
    return new ProvisioningError('not_owned', `${describe(identityOf(live))} exists already, and ${whose}`, { hint });
  }

  /** Adds the marks, also to a StatefulSet's claim templates. Those are immutable, so live ones keep the marks they have. */
  mark(object: Tree, live: Tree | undefined): Tree {
    const identity = identityOf(object);
    const templatesOf = (each: Tree | undefined): Tree[] => listAt(each, 'spec', 'volumeClaimTemplates');
    const marksClaims =
      typeOf(identity) === 'StatefulSet.apps' &&
      templatesOf(object).length > 0 &&
      templatesOf(live).every((each) => this.isSameBundle(marksOf(each)));
    const [existing] = templatesOf(live);
    const claimMarks = this.metadataOf(existing ? marksOf(existing) : this, { [CLAIM_OF]: identity.name });
    const volumeClaimTemplates = templatesOf(object).map((template) => merge(template, claimMarks));
    return merge(object, this.metadataOf(this), marksClaims ? { spec: { volumeClaimTemplates } } : undefined);
  }

  private metadataOf({ instance, isListed }: Pick<OwnerMarks, 'instance' | 'isListed'>, more?: Tree): Tree {
    const annotations = {
      [FORMAT]: CURRENT_FORMAT,
      ...(instance.size > 0 && { [INSTANCE]: new URLSearchParams([...instance]).toString() }),
      ...(isListed && { [LISTED]: 'true' }),
      ...more,
    };
    return { metadata: { labels: this.labels, annotations } };
  }
}
