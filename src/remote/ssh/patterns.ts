// OpenSSH's host patterns: `*` and `?` are wild, and a leading `!` excludes.

export const isWild = (pattern: string): boolean => /[*?]|^!/.test(pattern);

/** Whether a pattern matches one of the names, and none excludes one. Both must be in lower case. */
export function matchesAny(patterns: string[], names: string[]): boolean {
  const matching = patterns.filter((pattern) => {
    const wanted = pattern.startsWith('!') ? pattern.slice(1) : pattern;
    return names.some((name) => matchesWild(wanted, name));
  });
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith('!'));
}

/** Matches by hand, because a regular expression can take exponential time on many stars. */
function matchesWild(pattern: string, name: string): boolean {
  // The places in the name at which the pattern so far can end, in order.
  let ends = [0];
  for (const sign of pattern.split('')) {
    const [first] = ends;
    if (first === undefined) return false;
    if (sign === '*') ends = [...Array(name.length + 1).keys()].slice(first);
    else ends = ends.filter((at) => at < name.length && (sign === '?' || sign === name[at])).map((at) => at + 1);
  }
  return ends.includes(name.length);
}
