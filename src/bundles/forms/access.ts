import type { Form } from '../../../schemas/source/bundle-forms.js';
import { didYouMean, suggest } from '../../base/errors/suggest.js';
import { BUILT_IN_KINDS, findKind } from '../kubernetes/kinds.js';
import { groupOf } from '../kubernetes/object.js';
import { isTree, type Tree } from '../../config/yaml/tree.js';
import type { Expansion, Location } from './expansion.js';

const RBAC = 'rbac.authorization.k8s.io';
const VERBS = [
  ...['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection', '*'],
  ...['bind', 'escalate', 'impersonate', 'approve', 'sign', 'attest', 'use', 'proxy'],
];

type Rule = Form<'Role'>['rules'][number];

export function serviceAccount(form: Form<'ServiceAccount'>, expansion: Expansion): Tree {
  return {
    automountServiceAccountToken: form.automountToken,
    imagePullSecrets: pullSecrets(form.imagePullSecrets, expansion),
  };
}

export function pullSecrets(names: string[] | undefined, expansion: Expansion): Tree[] | undefined {
  return names?.map((_, index) => ({ name: expansion.nameAt([names, index], 'Secret') }));
}

export function role(form: Form<'Role' | 'ClusterRole'>, expansion: Expansion): Tree {
  return {
    rules: form.rules.flatMap((rule, index) => {
      const hasResources = Boolean(rule.resources?.length);
      const hasUrls = Boolean(rule.urls?.length);
      if (hasResources === hasUrls && !expansion.partial) {
        expansion.fail('invalid_value', 'a rule needs either resources or urls', [form.rules, index]);
      }
      if (!rule.urls) return resourceRules(rule, expansion);
      if (form.kind === 'Role') expansion.fail('invalid_value', 'only a ClusterRole can allow urls', [rule, 'urls']);
      return { nonResourceURLs: rule.urls, verbs: rule.verbs };
    }),
  };
}

/** One rule per API group: a rule with several would allow each of its resources in each of its groups. */
function resourceRules({ resources = [], verbs, names }: Rule, expansion: Expansion): Tree[] {
  for (const [index, verb] of verbs.entries()) {
    if (typeof verb !== 'string' || VERBS.includes(verb)) continue;
    expansion.fail('invalid_value', `"${verb}" is no verb`, [verbs, index], suggest(verb, VERBS));
  }
  const groups = new Map<string, string[]>();
  for (const index of resources.keys()) {
    const [group, plural] = resourceAt([resources, index], expansion) ?? [];
    if (group !== undefined && plural) groups.set(group, [...(groups.get(group) ?? []), plural]);
  }
  return [...groups].map(([group, plurals]) => ({
    apiGroups: [group],
    resources: plurals,
    resourceNames: names,
    verbs,
  }));
}

function resourceAt(location: Location, expansion: Expansion): [group: string, plural: string] | undefined {
  const written = expansion.literalText(location, 'the kind in a rule');
  if (written === undefined) return undefined;
  const [, name = '', group, subresource = ''] = /^([^./]+)(?:\.([^/]+))?(\/.+)?$/.exec(written) ?? [];
  const { customKinds } = expansion.bundle;
  const facts = findKind(customKinds, name, group && `${group}/`);
  if (facts) return [groupOf(facts.apiVersion), facts.plural + subresource];
  if (name === '*' || (group && name === name.toLowerCase())) return [group ?? '*', name + subresource];
  const kinds = [...BUILT_IN_KINDS, ...customKinds].map(({ kind }) => kind);
  const hint = didYouMean(name, kinds) ?? 'Write a custom kind as PLURAL.GROUP, such as widgets.example.com.';
  return expansion.fail('unknown_kind', `there is no kind ${written}`, location, hint);
}

export function binding(form: Form<'RoleBinding' | 'ClusterRoleBinding'>, expansion: Expansion): Tree {
  const kinds = form.kind === 'RoleBinding' ? [`Role.${RBAC}`, `ClusterRole.${RBAC}`] : [`ClusterRole.${RBAC}`];
  const granted = expansion.use([form, 'role'], { kinds })?.identity;
  return {
    roleRef: { apiGroup: RBAC, kind: granted?.kind, name: granted?.name },
    subjects: form.subjects.map((subject, index) => {
      const location: Location = [form.subjects, index];
      if (!isTree(subject)) {
        const account = expansion.use(location, { kinds: ['ServiceAccount'], anyNamespace: true })?.identity;
        return { kind: 'ServiceAccount', name: account?.name, namespace: account?.namespace };
      }
      if (Boolean(subject.user) === Boolean(subject.group))
        return expansion.fail('invalid_value', 'a subject is a user or a group', location);
      return { apiGroup: RBAC, kind: subject.user ? 'User' : 'Group', name: subject.user ?? subject.group };
    }),
  };
}
