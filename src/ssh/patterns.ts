/** One of OpenSSH's host patterns: `*` and `?` are wild, and a leading `!` excludes. */
export interface HostPattern {
  excludes: boolean;
  test(name: string): boolean;
}

export function hostPattern(text: string): HostPattern {
  const excludes = text.startsWith('!');
  const pattern = text.slice(excludes ? 1 : 0).toLowerCase();
  return { excludes, test: isWild(pattern) ? (name) => matchesWild(pattern, name) : (name) => name === pattern };
}

export const isWild = (pattern: string): boolean => /[*?]|^!/.test(pattern);

/** Whether a pattern takes one of the lower-case names, and none excludes one. */
export function matchesAny(patterns: HostPattern[], names: string[]): boolean {
  const matching = patterns.filter((pattern) => names.some((name) => pattern.test(name)));
  return matching.length > 0 && !matching.some((pattern) => pattern.excludes);
}

/** Not a regular expression, which can take exponential time on many stars. */
function matchesWild(pattern: string, name: string): boolean {
  let [inPattern, inName, lastStar, takenByStar] = [0, 0, -1, 0];
  while (inName < name.length) {
    if (pattern[inPattern] === '*') [lastStar, takenByStar] = [inPattern++, inName];
    else if (pattern[inPattern] === '?' || pattern[inPattern] === name[inName])
      [inPattern, inName] = [inPattern + 1, inName + 1];
    else if (lastStar === -1) return false;
    else [inPattern, inName] = [lastStar + 1, ++takenByStar];
  }
  return /^\**$/.test(pattern.slice(inPattern));
}
