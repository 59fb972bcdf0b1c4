import type { Form } from '../../../schemas/source/bundle-forms.js';
import { suggest } from '../../base/errors/suggest.js';
import { asText, isResolved } from '../../config/references/deferred.js';
import { isTree, type Tree } from '../../config/yaml/tree.js';
import { nameOf, type Resource } from '../bundle.js';
import { listAt, treeAt } from '../kubernetes/object.js';
import { containersOf, POD_KINDS, podOf } from '../kubernetes/pods.js';
import { isComplete } from '../references.js';
import { entries, nonEmpty, type Expansion, type Location } from './expansion.js';
import { WORKLOAD_LABEL } from './workloads.js';

type Route = Form<'Ingress'>['routes'][number];

export function service(form: Form<'Service'>, expansion: Expansion): Tree {
  const { externalName, headless, type = externalName && 'ExternalName' } = form;
  // Do not wait for the target, because its pods may need the Service in order to start.
  const target = expansion.use([form, 'target'], { kinds: POD_KINDS, waits: false });
  const ports = servicePorts(form, target, expansion);
  const isAlias = type === 'ExternalName';
  if (isAlias !== (externalName !== undefined) && typeof type === 'string') {
    expansion.fail('invalid_value', 'externalName and the type ExternalName go together', [form, 'type']);
  }
  if (headless === true && typeof type === 'string' && type !== 'ClusterIP') {
    expansion.fail('invalid_value', `a ${type} Service cannot be headless`, [form, 'headless']);
  }
  if (target && !form.ports && !hasKnownPorts(target)) expansion.partial = true;
  if (ports.length === 0 && !headless && !isAlias && !expansion.partial && !form.manifest) {
    expansion.fail('invalid_value', 'it needs ports, or a target that names its own', [form, 'ports']);
  }
  const selector = target && selectorFor(target, [form, 'target'], expansion);
  return {
    spec: { type, externalName, clusterIP: headless === true ? 'None' : undefined, selector, ports: nonEmpty(ports) },
  };
}

function hasKnownPorts({ declared: { containers = {} }, invalid }: Resource): boolean {
  return (
    !invalid && isTree(containers) && Object.values(containers).every((each) => isTree(each) && isResolved(each.ports))
  );
}

function selectorFor(target: Resource, location: Location, expansion: Expansion): Tree | undefined {
  if (target.form === 'external') {
    const hint = 'Leave out the target, and set spec.selector in manifest.';
    return expansion.fail('wrong_kind', `${nameOf(target)} is external, so its labels are not known`, location, hint);
  }
  const labels = treeAt(podOf(target.identity, target.object), 'metadata', 'labels');
  if (WORKLOAD_LABEL in labels) return { [WORKLOAD_LABEL]: labels[WORKLOAD_LABEL] };
  const selector = nonEmpty(treeAt(target.object, 'spec', 'selector', 'matchLabels')) ?? nonEmpty(labels);
  if (selector || target.partial) return selector;
  return expansion.fail('invalid_value', `the pods of ${nameOf(target)} have no labels to select them by`, location);
}

function servicePorts({ ports, type }: Form<'Service'>, target: Resource | undefined, expansion: Expansion): Tree[] {
  const pod = target ? podOf(target.identity, target.object) : {};
  const offered = containersOf(pod)
    .flatMap((container) => listAt(container, 'ports'))
    .filter(({ name }) => name !== undefined);
  if (!ports)
    return offered.map(({ name, containerPort, protocol }) => ({
      name,
      port: containerPort,
      targetPort: name,
      protocol,
    }));
  const taken = new Set<string>();
  return entries(ports).map(([name, written]) => {
    const full: Exclude<typeof written, number> = isTree(written) ? written : { port: written };
    const { port, nodePort, target: targetPort = target && name } = full;
    const match = offered.find((each) => each.name === targetPort || each.containerPort === targetPort);
    if (!match && typeof targetPort === 'string' && target && isComplete(target)) {
      const names = offered.map((each) => asText(each.name));
      const hint = suggest(targetPort, names);
      const location: Location = full.target === undefined ? [ports, name] : [full, 'target'];
      expansion.fail('unknown_port', `${nameOf(target)} has no port "${targetPort}"`, location, hint);
    }
    if (nodePort !== undefined && (type === undefined || type === 'ClusterIP')) {
      expansion.fail('invalid_value', 'a nodePort needs the type NodePort or LoadBalancer', [full, 'nodePort']);
    }
    const protocol = full.protocol ?? match?.protocol;
    const key = `${asText(port)}/${asText(protocol ?? 'TCP')}`;
    if (taken.has(key)) expansion.fail('duplicate_port', `it has the port ${key} twice`, [ports, name]);
    taken.add(key);
    return { name, port, targetPort, nodePort, protocol };
  });
}

export function ingress(form: Form<'Ingress'>, expansion: Expansion): Tree {
  const paths = form.routes.map((route) => {
    const { name, port } = backendOf(route, expansion);
    return {
      path: route.path ?? '/',
      pathType: route.exact === true ? 'Exact' : 'Prefix',
      backend: { service: { name, port: typeof port === 'string' ? { name: port } : { number: port } } },
    };
  });
  return {
    spec: {
      ingressClassName: form.className,
      tls: form.tls && [{ hosts: form.hosts, secretName: expansion.nameAt([form, 'tls'], 'Secret') }],
      rules: (nonEmpty(form.hosts) ?? [undefined]).map((host) => ({ host, http: { paths } })),
    },
  };
}

export function httpRoute(form: Form<'HTTPRoute'>, expansion: Expansion): Tree {
  const kinds = ['Gateway.gateway.networking.k8s.io'];
  const gateway = expansion.use([form, 'gateway'], { kinds, anyNamespace: true })?.identity;
  const rules = form.routes.map((route) => {
    const { name, port, isExternal } = backendOf(route, expansion);
    if (typeof port === 'string' && isExternal) {
      expansion.fail('unknown_port', 'a route to an external Service needs the number of its port', [route, 'port']);
    }
    return {
      matches: [{ path: { type: route.exact === true ? 'Exact' : 'PathPrefix', value: route.path ?? '/' } }],
      backendRefs: [{ name, port }],
    };
  });
  const parent = { name: gateway?.name, namespace: gateway?.namespace, sectionName: form.listener };
  return { spec: { parentRefs: [parent], hostnames: form.hosts, rules } };
}

/** The Service and the port that a route leads to. A port's name is replaced by its number, if that is known. */
function backendOf(route: Route, expansion: Expansion): { name?: string; port: unknown; isExternal: boolean } {
  const backend = expansion.use([route, 'service'], { kinds: ['Service'] });
  const ports = listAt(backend?.object, 'spec', 'ports');
  const wanted = route.port;
  const matches = ports.filter(({ name, port }) => wanted === undefined || name === wanted || port === wanted);
  const isAmbiguous = wanted === undefined && matches.length > 1;
  const match = isAmbiguous ? undefined : matches[0];
  const isExternal = backend?.form === 'external';
  if (!match && backend && !backend.partial && typeof wanted !== 'object') {
    const names = ports.map(({ name, port }) => asText(name ?? port));
    const hint = suggest(String(wanted ?? ''), names);
    const message =
      wanted === undefined
        ? `say which port of ${nameOf(backend)} is meant`
        : `${nameOf(backend)} has no port "${wanted}"`;
    if (wanted === undefined || !isExternal) expansion.fail('unknown_port', message, [route, 'port'], hint);
  }
  if (!match && backend?.partial) expansion.partial = true;
  return { name: backend?.identity.name, port: match?.port ?? wanted, isExternal };
}
