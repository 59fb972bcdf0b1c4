import type { Container, PodSettings } from '../../../schemas/source/bundle-parts.js';
import { isTree, merge, type Tree } from '../../config/yaml/tree.js';
import type { Resource } from '../bundle.js';
import { asDnsLabel } from '../kubernetes/names.js';
import { textAt } from '../kubernetes/object.js';
import { isComplete } from '../references.js';
import { entries, locationOfName, nonEmpty, type Expansion, type Location } from './expansion.js';

const CLAIM = 'PersistentVolumeClaim';

interface Volume {
  name: string;
  /** Whether it is a block device. Undefined if only the cluster knows. */
  isBlock: boolean | undefined;
  /** The ConfigMap or Secret whose keys are its files. */
  keysFrom?: Resource;
}

/** The volumes of one pod: its own, and those that follow from what its containers mount. */
export class Volumes {
  private readonly sources: Map<string, Tree>;
  private readonly derived = new Map<Resource, string>();

  constructor(
    private readonly pod: PodSettings,
    private readonly expansion: Expansion,
  ) {
    this.sources = new Map(entries(pod.volumes));
    for (const [name] of entries(pod.claims).filter(([each]) => this.sources.has(each))) {
      expansion.fail('invalid_value', `"${name}" is in both volumes and claims`, [pod.claims ?? {}, name]);
    }
  }

  list(): Tree[] | undefined {
    return nonEmpty([...this.sources].map(([name, source]) => merge({ name }, source)));
  }

  mountsOf({ mounts = {} }: Container): Tree[] | undefined {
    const list = entries(mounts).map(([mountPath, mount]) => {
      const location = locationOfName(mounts, mountPath, 'from');
      const volume = this.find(location, ['ConfigMap', 'Secret', CLAIM]);
      if (volume?.isBlock) {
        this.expansion.fail('wrong_kind', `${volume.name} is a block device`, location, 'List it under devices.');
      }
      if (!isTree(mount)) return { name: volume?.name, mountPath };
      if (volume?.keysFrom) this.expansion.requireKey(volume.keysFrom, mount.subPath, [mount, 'subPath']);
      return { name: volume?.name, mountPath, subPath: mount.subPath, readOnly: mount.readOnly };
    });
    return nonEmpty(list);
  }

  devicesOf({ devices = {}, mounts = {} }: Container): Tree[] | undefined {
    const list = Object.keys(devices).map((devicePath) => {
      const location: Location = [devices, devicePath];
      const volume = this.find(location, [CLAIM]);
      if (devicePath in mounts)
        this.expansion.fail('invalid_value', `${devicePath} is in both mounts and devices`, location);
      if (volume?.isBlock === false) {
        const hint = 'List it under mounts, or give its claim volumeMode: Block.';
        this.expansion.fail('wrong_kind', `${volume.name} is no block device`, location, hint);
      }
      return { name: volume?.name, devicePath };
    });
    return nonEmpty(list);
  }

  private find(location: Location, kinds: string[]): Volume | undefined {
    const name = this.expansion.literalText(location, 'the name of a volume');
    if (name === undefined) return undefined;
    const own = new Map(entries(this.pod.volumes)).get(name);
    const claim = new Map(entries(this.pod.claims)).get(name);
    if (own) return { name, isBlock: own.persistentVolumeClaim || own.ephemeral ? undefined : false };
    if (claim) return { name, isBlock: claim.volumeMode === 'Block' };
    // Do not report an unknown name yet, since it may be one of the pod's volumes that were left out.
    if (this.expansion.isFormPartial && !this.expansion.resource.group.members.has(name.split('.')[0] ?? ''))
      return undefined;
    const source = this.expansion.use(location, { kinds });
    if (!source) return undefined;
    if (source.identity.kind !== CLAIM) return { name: this.add(source, name), isBlock: false, keysFrom: source };
    const isBlock = isComplete(source) ? textAt(source.object, 'spec', 'volumeMode') === 'Block' : undefined;
    return { name: this.add(source, name), isBlock };
  }

  private add(source: Resource, written: string): string {
    let name = this.derived.get(source);
    if (name !== undefined) return name;
    name = asDnsLabel(written.replaceAll('.', '-'));
    while (this.sources.has(name) || this.pod.claims?.[name]) name = asDnsLabel(`${name}-2`);
    const { kind, name: objectName } = source.identity;
    this.derived.set(source, name);
    this.sources.set(name, {
      configMap: kind === 'ConfigMap' ? { name: objectName } : undefined,
      secret: kind === 'Secret' ? { secretName: objectName } : undefined,
      persistentVolumeClaim: kind === CLAIM ? { claimName: objectName } : undefined,
    });
    return name;
  }
}
