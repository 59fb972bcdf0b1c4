import type { Container, PodSettings } from '../../../schemas/source/bundle-parts.js';
import { asDnsLabel } from '../../kubernetes/names.js';
import { textAt } from '../../kubernetes/object.js';
import { isTree, merge, type Tree } from '../../load/tree.js';
import type { Resource } from '../bundle.js';
import { entries, isComplete, some, spotOf, type Expansion, type Spot } from './expansion.js';

const CLAIM = 'PersistentVolumeClaim';

interface Volume {
  name: string;
  /** Undefined where only the cluster knows. */
  isBlock: boolean | undefined;
  /** For a ConfigMap or Secret. */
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
    return some([...this.sources].map(([name, source]) => merge({ name }, source)));
  }

  mountsOf({ mounts = {} }: Container): Tree[] | undefined {
    const list = entries(mounts).map(([mountPath, mount]) => {
      const spot = spotOf(mounts, mountPath, 'from');
      const volume = this.find(spot, ['ConfigMap', 'Secret', CLAIM]);
      if (volume?.isBlock) {
        this.expansion.fail('wrong_kind', `${volume.name} is a block device`, spot, 'List it under devices.');
      }
      if (!isTree(mount)) return { name: volume?.name, mountPath };
      if (volume?.keysFrom) this.expansion.requireKey(volume.keysFrom, mount.subPath, [mount, 'subPath']);
      return { name: volume?.name, mountPath, subPath: mount.subPath, readOnly: mount.readOnly };
    });
    return some(list);
  }

  devicesOf({ devices = {}, mounts = {} }: Container): Tree[] | undefined {
    const list = Object.keys(devices).map((devicePath) => {
      const spot: Spot = [devices, devicePath];
      const volume = this.find(spot, [CLAIM]);
      if (devicePath in mounts)
        this.expansion.fail('invalid_value', `${devicePath} is in both mounts and devices`, spot);
      if (volume?.isBlock === false) {
        const hint = 'List it under mounts, or give its claim volumeMode: Block.';
        this.expansion.fail('wrong_kind', `${volume.name} is no block device`, spot, hint);
      }
      return { name: volume?.name, devicePath };
    });
    return some(list);
  }

  private find(spot: Spot, kinds: string[]): Volume | undefined {
    const name = this.expansion.early(spot, 'the name of a volume');
    if (name === undefined) return undefined;
    const [own, claim] = [this.pod.volumes, this.pod.claims].map((map) =>
      new Map<string, Tree>(entries(map)).get(name),
    );
    if (own) return { name, isBlock: own.persistentVolumeClaim || own.ephemeral ? undefined : false };
    if (claim) return { name, isBlock: claim.volumeMode === 'Block' };
    // The pod's own volumes may be among what is not known yet.
    if (this.expansion.hasGaps && !this.expansion.resource.group.members.has(name.split('.')[0] ?? ''))
      return undefined;
    const source = this.expansion.use(spot, { kinds });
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
