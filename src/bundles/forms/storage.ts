import type { Form } from '../../../schemas/source/bundle-forms.js';
import type { Claim } from '../../../schemas/source/bundle-parts.js';
import { treeAt } from '../kubernetes/object.js';
import { merge, type Tree } from '../../config/yaml/tree.js';
import { amountAt } from './amounts.js';
import type { Expansion } from './expansion.js';

export function persistentVolume(form: Form<'PersistentVolume'>, expansion: Expansion): Tree {
  if ('local' in form.source && form.node === undefined && !form.manifest) {
    expansion.fail('invalid_value', 'a local volume needs its node', [form, 'source']);
  }
  const onNode = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [form.node] }] };
  return {
    spec: merge(form.source, {
      ...access(form),
      capacity: { storage: sizeOf(form, expansion) },
      persistentVolumeReclaimPolicy: form.reclaimPolicy,
      nodeAffinity: form.node && { required: { nodeSelectorTerms: [onNode] } },
    }),
  };
}

export function persistentVolumeClaim(form: Form<'PersistentVolumeClaim'>, expansion: Expansion): Tree {
  const volume = expansion.use([form, 'volume'], { kinds: ['PersistentVolume'] });
  const offered = volume && volume.form !== 'external' ? treeAt(volume.object, 'spec') : undefined;
  // Copy these from the volume, since a claim binds only if they agree. An empty class rules out the default one.
  const agreed = offered && {
    storageClass: offered.storageClassName ?? '',
    accessModes: offered.accessModes,
    volumeMode: offered.volumeMode,
  };
  return { spec: { ...claimSpec(merge(agreed, form) as Claim, expansion), volumeName: volume?.identity.name } };
}

export function claimSpec(claim: Claim, expansion: Expansion): Tree {
  return { ...access(claim), resources: { requests: { storage: sizeOf(claim, expansion) } } };
}

function access({ accessModes = ['ReadWriteOnce'], storageClass, volumeMode }: Claim): Tree {
  return { accessModes, storageClassName: storageClass, volumeMode };
}

function sizeOf(claim: Claim, expansion: Expansion): unknown {
  if (typeof claim.size !== 'string') return claim.size;
  return amountAt(claim.size, 'size', [claim, 'size'], expansion) === undefined ? undefined : claim.size;
}
