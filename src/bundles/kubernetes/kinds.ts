import { kubernetes } from '#bundle-schemas';
import type { Tree } from '../../config/yaml/tree.js';
import { groupOf, textAt } from './object.js';

export interface KindFacts {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
  /** Of a custom kind: its CustomResourceDefinition. */
  definition?: Tree;
}

const GATEWAY_KINDS = ['Gateway', 'GatewayClass', 'HTTPRoute', 'GRPCRoute'];

const CLUSTER_SCOPED = new Set(
  `APIService CertificateSigningRequest ClusterRole ClusterRoleBinding ComponentStatus CSIDriver CSINode
  CustomResourceDefinition FlowSchema GatewayClass IngressClass IPAddress MutatingWebhookConfiguration Namespace Node
  PersistentVolume PriorityClass PriorityLevelConfiguration RuntimeClass SelfSubjectAccessReview SelfSubjectReview
  SelfSubjectRulesReview ServiceCIDR StorageClass SubjectAccessReview TokenReview ValidatingAdmissionPolicy
  ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment`.split(/\s+/),
);

/** These are no objects, but the bodies of requests to another kind's subresource. */
const SUBRESOURCES = ['Eviction', 'Scale', 'TokenRequest'];

/** Sorted so that of two kinds with one name the usual one is last: the core Event, and the newest autoscaler. */
export const BUILT_IN_KINDS: KindFacts[] = [
  ...Object.keys(kubernetes.kinds).sort(),
  ...GATEWAY_KINDS.map((kind) => `gateway.networking.k8s.io/v1 ${kind}`),
]
  .map((entry) => entry.split(' ') as [string, string])
  .filter(([, kind]) => !SUBRESOURCES.includes(kind))
  .map(([apiVersion, kind]) => ({
    apiVersion,
    kind,
    plural: pluralOf(kind),
    namespaced: !CLUSTER_SCOPED.has(kind),
  }));

/** Without `apiVersion`, a built-in kind wins over a custom one of the same name. */
export function findKind(custom: KindFacts[], kind: string, apiVersion?: string): KindFacts | undefined {
  const matches = (each: KindFacts): boolean =>
    each.kind === kind && (apiVersion === undefined || groupOf(each.apiVersion) === groupOf(apiVersion));
  return BUILT_IN_KINDS.findLast(matches) ?? custom.find(matches);
}

/** Whether Kubernetes has this kind in a stable version, and `apiVersion` is none of those. */
export function isOtherVersion(kind: string, apiVersion: string): boolean {
  const isStable = !GATEWAY_KINDS.includes(kind) && findKind([], kind, apiVersion) !== undefined;
  return isStable && !BUILT_IN_KINDS.some((each) => each.kind === kind && each.apiVersion === apiVersion);
}

/** The kind that a CustomResourceDefinition adds. */
export function kindDefinedBy(definition: Tree): KindFacts {
  const read = (...path: (string | number)[]): string => textAt(definition, 'spec', ...path) ?? '';
  return {
    apiVersion: `${read('group')}/${read('versions', 0, 'name')}`,
    kind: read('names', 'kind'),
    plural: read('names', 'plural'),
    namespaced: read('scope') !== 'Cluster',
    definition,
  };
}

function pluralOf(kind: string): string {
  const word = kind.toLowerCase();
  if (word === 'endpoints') return word;
  return word.endsWith('s') ? `${word}es` : `${word.replace(/([^aeiou])y$/, '$1ie')}s`;
}
