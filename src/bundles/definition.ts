import type { BundleFile } from '../../schemas/source/bundle.js';
import type { Form, FormName } from '../../schemas/source/bundle-forms.js';

/** A number, a flag or a port may also be written as a reference, and text as a number. */
type Writable<Value> = Value extends string
  ? string extends Value
    ? string | number | boolean
    : Value | Written
  : Value extends number | boolean
    ? Value | Written
    : Value extends (infer Item)[]
      ? readonly Writable<Item>[] | Written
      : unknown extends Value
        ? unknown
        : { readonly [Key in keyof Value]: Key extends 'kind' | 'external' ? Value[Key] : Writable<Value[Key]> };

type Written = `${string}\${{${string}}}${string}`;

/** One entry under `resources`. */
export type ResourceDefinition = Writable<Form<FormName>>;

type Resources = Record<string, ResourceDefinition>;

/** What a bundle's file holds. */
export type BundleDefinition<Own = Resources> = Omit<BundleFile, 'resources'> & { resources: Own };

/** The keys of the resources of these kinds. What a nested bundle or a file holds is checked when it is rendered. */
type Named<All, Kind> =
  | Written
  | {
      [Key in keyof All & string]: All[Key] extends { kind: Kind } | { object: { kind: Kind } }
        ? Key
        : All[Key] extends { bundle: unknown }
          ? `${Key}.${string}`
          : All[Key] extends { file: unknown } | { kustomize: unknown }
            ? Key | `${Key}.${string}`
            : never;
    }[keyof All & string];

/** The types below look only at names, and let all other keys pass. */
type Others = Record<string, unknown>;

type Source<Name> = Name | ({ from: Name } & Others);
type Configuration<All> = Named<All, 'ConfigMap' | 'Secret'>;
type OwnVolumes<Own> =
  (Own extends { volumes: infer Map } ? keyof Map : never) | (Own extends { claims: infer Map } ? keyof Map : never);

interface ContainerNames<All, Own> extends Others {
  env?: Record<string, string | number | boolean | ({ from: Configuration<All> } & Others) | { field: string }>;
  envFrom?: readonly Source<Configuration<All>>[] | Written;
  mounts?: Record<string, Source<Configuration<All> | Named<All, 'PersistentVolumeClaim'> | OwnVolumes<Own>>>;
  devices?: Record<string, Named<All, 'PersistentVolumeClaim'> | OwnVolumes<Own>>;
}

/** The keys that name another resource. */
interface Names<All, Own> extends Others {
  needs?: readonly ((keyof All & string) | `${keyof All & string}.${string}`)[];
  target?: Named<All, 'Pod' | 'Deployment' | 'StatefulSet' | 'DaemonSet' | 'ReplicaSet' | 'Job' | 'CronJob'>;
  serviceAccount?: Named<All, 'ServiceAccount'>;
  imagePullSecrets?: readonly Named<All, 'Secret'>[];
  role?: Named<All, 'Role' | 'ClusterRole'>;
  subjects?: readonly (Named<All, 'ServiceAccount'> | { user: string } | { group: string })[];
  service?: Named<All, 'Service'>;
  routes?: readonly ({ service: Named<All, 'Service'> } & Others)[];
  gateway?: Named<All, 'Gateway'>;
  tls?: Named<All, 'Secret'>;
  volume?: Named<All, 'PersistentVolume'>;
  containers?: Record<string, ContainerNames<All, Own>>;
  initContainers?: Record<string, ContainerNames<All, Own>>;
}

/** Rules out unknown keys, which an inferred type could otherwise have. */
type Exact<Given, Allowed> = Given extends readonly unknown[]
  ? { [Index in keyof Given]: Exact<Given[Index], Extract<Allowed, readonly unknown[]>[number]> }
  : Given extends object
    ? unknown extends Allowed
      ? unknown
      : {
          [Key in keyof Given]: Key extends keyof Extract<Allowed, object>
            ? Exact<Given[Key], Extract<Allowed, object>[Key]>
            : never;
        }
    : unknown;

type FormOf<Own> = Own extends { external: true }
  ? 'external'
  : Own extends { kind: infer Kind }
    ? Kind & FormName
    : keyof Own & FormName;

type Checked<All> = { [Key in keyof All]: Names<All, All[Key]> & Exact<All[Key], Form<FormOf<All[Key]>>> };

/** Returns its argument. The compiler checks its keys, and that each name stands for a resource of the right kind. */
export function defineBundle<const Own extends Resources>(
  definition: BundleDefinition<Own> & { resources: NoInfer<Checked<Own>> },
): BundleDefinition {
  return definition;
}
