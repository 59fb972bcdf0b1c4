import { createHash } from 'node:crypto';
import { typeOf, type ObjectRef } from './object.js';

const LABEL = '[a-z0-9]([a-z0-9-]*[a-z0-9])?';
const SUBDOMAIN = `${LABEL}(\\.${LABEL})*`;
const WORD = '[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?';
const ENDS = 'starting and ending with a letter or digit';

type Rule = [pattern: RegExp, longest: number, wording: string];

const DNS_LABEL = new RegExp(`^${LABEL}$`);
const DNS_NAME = new RegExp(`^${SUBDOMAIN}$`);

const label = (longest: number): Rule => [DNS_LABEL, longest, `lower-case letters, digits or dashes, ${ENDS}`];
const subdomain = (longest: number): Rule => [DNS_NAME, longest, `lower-case letters, digits, dashes or dots, ${ENDS}`];
const ANY: Rule = [/^(?!\.\.?$)[^/%]+$/, 253, 'characters, without / or %'];

const RULES: Record<string, Rule> = {
  Namespace: label(63),
  Service: [/^[a-z]([a-z0-9-]*[a-z0-9])?$/, 63, 'lower-case letters, digits or dashes, starting with a letter'],
  // These names are shorter, since their controllers add up to 11 characters and use the result as a label's value.
  'StatefulSet.apps': label(52),
  'CronJob.batch': subdomain(52),
  'Job.batch': subdomain(63),
  // Helm's own rule for the name of a release.
  'release.helm.sh': subdomain(53),
};

const LOWER_CASE =
  /^(ConfigMap|Secret|ServiceAccount|Pod|PersistentVolume(Claim)?|ResourceQuota|LimitRange|\w+\.(apps|gateway\.networking\.k8s\.io)|Ingress\.networking\.k8s\.io)$/;

/** Returns the rule that an object's name breaks, if any. */
export function brokenNameRule(identity: ObjectRef): string | undefined {
  const type = typeOf(identity);
  const [pattern, longest, wording] = RULES[type] ?? (LOWER_CASE.test(type) ? subdomain(253) : ANY);
  return identity.name.length <= longest && pattern.test(identity.name) ? undefined : `up to ${longest} ${wording}`;
}

export const LABEL_RULE = `up to 63 letters, digits, dots, dashes or underscores, ${ENDS}`;

export const LABEL_KEY = new RegExp(`^((?=[^/]{1,253}/)${SUBDOMAIN}/)?${WORD}$`);
export const LABEL_VALUE = new RegExp(`^(${WORD})?$`);

/** Makes a valid label value. Text that is not one is shortened, and gets a digest to keep it distinct. */
export const asLabelValue = (text: string): string => (LABEL_VALUE.test(text) ? text : shortened(text));

/** Makes a valid DNS label, such as a volume's name, in the same way. */
export function asDnsLabel(text: string): string {
  return text.length <= 63 && DNS_LABEL.test(text) ? text : shortened(text);
}

function shortened(text: string): string {
  const words = text.toLowerCase().match(/[a-z0-9]+/g) ?? ['x'];
  return `${words.join('-').slice(0, 54)}-${createHash('sha256').update(text).digest('hex').slice(0, 8)}`;
}
