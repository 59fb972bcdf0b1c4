import type { Form } from '../../../schemas/source/bundle-forms.js';
import type { Container, PodSettings } from '../../../schemas/source/bundle-parts.js';
import { asLabelValue } from '../kubernetes/names.js';
import { scheduleError, isTimeZone } from '../kubernetes/schedule.js';
import { didYouMean } from '../../base/errors/suggest.js';
import { merge, type Tree } from '../../config/yaml/tree.js';
import { pullSecrets } from './access.js';
import { container, portsOf } from './container.js';
import { entries, nonEmpty, type Expansion } from './expansion.js';
import { claimSpec } from './storage.js';
import { Volumes } from './volumes.js';

export const WORKLOAD_LABEL = 'provisioning/workload';

type Strategy = { type?: string } & Tree;

/** A workload's selector holds only its own identity, because Kubernetes does not let a selector change. */
function selectorOf({ resource: { identity } }: Expansion): Tree {
  return { [WORKLOAD_LABEL]: asLabelValue(`${identity.kind.toLowerCase()}.${identity.name}`) };
}

/** A Pod, or the template of a workload. */
export function pod(form: PodSettings, expansion: Expansion, usualRestartPolicy?: string): Tree {
  checkContainers(form, expansion);
  const volumes = new Volumes(form, expansion);
  const build = (containers: Record<string, Container> | undefined): Tree[] =>
    entries(containers).map(([name, each]) => container(name, each, volumes, expansion));
  const { nodeSelector, tolerations, securityContext, restartPolicy = usualRestartPolicy } = form;
  return {
    metadata: {
      labels: merge(expansion.resource.group.labels, form.podLabels, selectorOf(expansion)),
      annotations: form.podAnnotations,
    },
    spec: {
      nodeSelector,
      tolerations,
      securityContext,
      restartPolicy,
      serviceAccountName: expansion.nameAt([form, 'serviceAccount'], 'ServiceAccount'),
      imagePullSecrets: pullSecrets(form.imagePullSecrets, expansion),
      initContainers: nonEmpty(build(form.initContainers)),
      containers: build(form.containers),
      volumes: volumes.list(),
    },
  };
}

/** Reports a name or a port that two containers of a pod both use. */
function checkContainers({ containers, initContainers = {} }: PodSettings, expansion: Expansion): void {
  for (const name of Object.keys(initContainers).filter((each) => Object.hasOwn(containers, each))) {
    expansion.fail('invalid_name', `two containers are named "${name}"`, [initContainers, name]);
  }
  const taken = new Set<string>();
  for (const each of Object.values(containers)) {
    for (const { name, containerPort, protocol = 'TCP' } of portsOf(each)) {
      for (const port of [`"${name}"`, `${String(containerPort)}/${protocol}`]) {
        if (taken.has(port))
          expansion.fail('duplicate_port', `the pod has the port ${port} twice`, [each.ports ?? {}, name]);
        taken.add(port);
      }
    }
  }
}

function replicated(form: PodSettings, expansion: Expansion): Tree {
  return { selector: { matchLabels: selectorOf(expansion) }, template: pod(form, expansion) };
}

export function deployment(form: Form<'Deployment'>, expansion: Expansion): Tree {
  const strategy = strategyOf(form.strategy, expansion);
  return { spec: { ...replicated(form, expansion), replicas: form.replicas, strategy } };
}

export function daemonSet(form: Form<'DaemonSet'>, expansion: Expansion): Tree {
  const updateStrategy = strategyOf(form.strategy, expansion);
  return { spec: { ...replicated(form, expansion), updateStrategy } };
}

export function statefulSet(form: Form<'StatefulSet'>, expansion: Expansion): Tree {
  const claims = entries(form.claims).map(([name, claim]) => ({
    metadata: { name },
    spec: claimSpec(claim, expansion),
  }));
  return {
    spec: {
      ...replicated(form, expansion),
      replicas: form.replicas,
      serviceName: expansion.nameAt([form, 'service'], 'Service'),
      updateStrategy: strategyOf(form.strategy, expansion),
      podManagementPolicy: form.podManagementPolicy,
      volumeClaimTemplates: nonEmpty(claims),
    },
  };
}

function strategyOf(strategy: Strategy | undefined, expansion: Expansion): Tree | undefined {
  if (!strategy) return undefined;
  const { type = 'RollingUpdate', ...options } = strategy;
  const [option] = Object.keys(options);
  if (option !== undefined && typeof type === 'string' && type !== 'RollingUpdate') {
    expansion.fail('invalid_value', `${option} is only for a RollingUpdate`, [strategy, option]);
  }
  if ([options.maxSurge, options.maxUnavailable].every((share) => share === 0 || share === '0%')) {
    expansion.fail('invalid_value', 'maxSurge and maxUnavailable cannot both be 0', [strategy, 'maxSurge']);
  }
  return { type, rollingUpdate: nonEmpty(options) };
}

export function job(form: Form<'Job' | 'CronJob'>, expansion: Expansion): Tree {
  const { backoffLimit, completions, parallelism, activeDeadlineSeconds } = form;
  return {
    spec: { backoffLimit, completions, parallelism, activeDeadlineSeconds, template: pod(form, expansion, 'Never') },
  };
}

export function cronJob(form: Form<'CronJob'>, expansion: Expansion): Tree {
  const { schedule, timeZone, concurrencyPolicy, suspend } = form;
  const fault = typeof schedule === 'string' ? scheduleError(schedule) : undefined;
  if (fault) expansion.fail('invalid_schedule', `the schedule cannot be "${schedule}": ${fault}`, [form, 'schedule']);
  if (typeof timeZone === 'string' && !isTimeZone(timeZone)) {
    const near = didYouMean(timeZone, ['UTC', ...Intl.supportedValuesOf('timeZone')]);
    const hint = near ?? 'Use a name such as Europe/Zurich or UTC.';
    expansion.fail('invalid_time_zone', `there is no time zone "${timeZone}"`, [form, 'timeZone'], hint);
  }
  return { spec: { schedule, timeZone, concurrencyPolicy, suspend, jobTemplate: job(form, expansion) } };
}
