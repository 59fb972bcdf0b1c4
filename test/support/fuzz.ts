import fc from 'fast-check';

/** Options for `fc.assert`. FUZZ_FACTOR and FUZZ_SEED make a longer and different run, by hand. */
export const seeded = (numRuns) => ({
  seed: Number(process.env.FUZZ_SEED ?? 20261225),
  numRuns: numRuns * Number(process.env.FUZZ_FACTOR ?? 1),
});

/** Text made of a format's own pieces, which reaches further into a parser than random text does. */
export const soup = (...pieces) =>
  fc.array(fc.constantFrom(...pieces), { maxLength: 14, size: 'max' }).map((parts) => parts.join(''));

const placesIn = (value) =>
  typeof value === 'object' && value !== null
    ? Object.keys(value).flatMap((key) => [[value, key], ...placesIn(value[key])])
    : [];

/** A function that returns a copy of a document with one part dropped, renamed, replaced or copied over another. */
export const mutation = (values, keys = ['x']) =>
  fc
    .noBias(fc.tuple(fc.nat(), fc.nat(), fc.nat(7), fc.constantFrom(...values), fc.constantFrom(...keys)))
    .map(([at, from, how, value, name]) => (original) => {
      const document = structuredClone(original);
      const places = placesIn(document);
      if (places.length === 0) return document;
      const [[parent, key], [otherParent, otherKey]] = [at, from].map((index) => places[index % places.length]);
      const before = parent[key];
      if (how <= 1 && Array.isArray(parent)) parent.splice(Number(key), 1, ...(how === 0 ? [] : [before, before]));
      else if (how <= 1) delete parent[key];
      if (how === 1 && !Array.isArray(parent)) parent[name] = before;
      if (how === 2) parent[key] = structuredClone(otherParent[otherKey]);
      if (how === 3 && !Array.isArray(parent)) parent[name] = structuredClone(value);
      if (how >= 4) parent[key] = structuredClone(value);
      return document;
    });
