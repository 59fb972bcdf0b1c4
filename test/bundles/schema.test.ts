import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { schemaOf } from '../../src/bundles/kubernetes/schema.js';
import { describeWith, testData } from '../support/programs.js';

/** Notes where `ours` would refuse something that `theirs` allows, or allow a key that it does not know. */
function compare(ours, theirs, types, path, found) {
  const reference = theirs.$ref ?? theirs.allOf?.[0].$ref;
  if (reference) {
    const name = reference.split('/').at(-1);
    return compare(ours, types[name], types, name.split('.').at(-1), found);
  }
  const kinds = theirs.oneOf?.map(({ type }) => type) ?? [theirs.type];
  if (kinds.some((type) => ![ours.type].flat().includes(type))) found.add(`${path} has another type`);
  if (ours.enum && theirs.enum?.some((choice) => !ours.enum.includes(choice))) found.add(`${path} lacks a choice`);
  for (const key of ours.required ?? []) {
    if (!theirs.required?.includes(key)) found.add(`${path}.${key} is optional`);
  }
  for (const key of Object.keys({ ...ours.properties, ...theirs.properties })) {
    if (!ours.properties?.[key]) found.add(`${path}.${key} is missing`);
    else if (!theirs.properties?.[key]) found.add(`${path}.${key} is gone`);
    else compare(ours.properties[key], theirs.properties[key], types, `${path}.${key}`, found);
  }
  for (const key of ['items', 'additionalProperties'])
    if (theirs[key]) compare(ours[key], theirs[key], types, path, found);
}

describeWith(['test-data'], "against Kubernetes' own description of 1.34", () => {
  test('the schemas differ only in what that release added', () => {
    const found = new Set();
    const compared = new Set();
    for (const file of readdirSync(`${testData}/kubernetes`).filter((name) => name.endsWith('.json'))) {
      const types = JSON.parse(readFileSync(`${testData}/kubernetes/${file}`, 'utf8')).components.schemas;
      for (const type of Object.values(types)) {
        const [{ group, version, kind } = {}] = type['x-kubernetes-group-version-kind'] ?? [];
        const ours = schemaOf(group ? `${group}/${version}` : version, kind);
        if (ours) compare(ours, type, types, kind, found);
        if (ours) compared.add(kind);
      }
    }
    expect(compared.size).toBeGreaterThan(35);
    expect([...found].sort()).toEqual([
      'Container.restartPolicyRules is missing',
      'EnvVarSource.fileKeyRef is missing',
      'EphemeralContainer.restartPolicyRules is missing',
      'PodSpec.hostnameOverride is missing',
      'PodStatus.extendedResourceClaimStatus is missing',
      'VolumeProjection.podCertificate is missing',
    ]);
  });
});
