import Type, { type Static } from 'typebox';
import { otherForms, shortForms } from './bundle-forms.js';
import { container, textMap } from './bundle-parts.js';
import { anyMap, duration, format, inputs, mapOf, matching, name, optional, text } from './definitions.js';

const key = matching('^[A-Za-z0-9][\\w-]*$', 'letters, digits, dashes or underscores', 'A resource');

/** Each resource is checked apart, against the schema of its form. */
export const bundleFile = Type.Object(
  {
    resources: mapOf(anyMap('A resource'), 'What the bundle holds', key),
    ...optional({
      format,
      description: text('One line'),
      cluster: name('The cluster of the infra that it is applied to'),
      namespace: text('Of its resources. Default: that of the bundle it is nested in, or `default`'),
      labels: textMap('Added to each short form, also in nested bundles'),
      timeout: duration('How long each resource may take to be ready. Default: 5m'),
      inputs,
    }),
  },
  { additionalProperties: false, patternProperties: { '^x-': {} }, description: 'A bundle of Kubernetes resources' },
);

export const bundleForms = { ...shortForms, ...otherForms };

/** The whole file in one schema, for editors. */
export function publishedBundle(): object {
  const external = { required: ['external'], properties: { external: { const: true } } };
  const byKind = Object.entries(shortForms).map(([kind, then]) => ({
    if: { required: ['kind'], properties: { kind: { const: kind } }, not: external },
    then,
  }));
  const byKey = Object.entries(otherForms).map(([form, then]) => ({
    if: form === 'external' ? external : { required: [form] },
    then,
  }));
  const kind = { type: 'string', examples: Object.keys(shortForms) };
  const resource = { type: 'object', properties: { kind }, allOf: [...byKind, ...byKey] };
  const resources = { ...bundleFile.properties.resources, additionalProperties: resource };
  const written = JSON.stringify({ ...bundleFile, properties: { ...bundleFile.properties, resources } });
  const shared = written.replaceAll(JSON.stringify(container), '{"$ref":"#/definitions/container"}');
  return { ...(JSON.parse(shared) as object), definitions: { container } };
}

export type BundleFile = Static<typeof bundleFile>;
