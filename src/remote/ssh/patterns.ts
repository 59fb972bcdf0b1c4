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

/** Whether a pattern matches one of the lower-case names, and none excludes one. */
export function matchesAny(patterns: HostPattern[], names: string[]): boolean {
  const matching = patterns.filter((pattern) => names.some((name) => pattern.test(name)));
  return matching.length > 0 && !matching.some((pattern) => pattern.excludes);
}

/** Matches by hand, because a regular expression can take exponential time on many stars. */
function matchesWild(pattern: string, name: string): boolean {
  let inPattern = 0;
  let inName = 0;
  let lastStar = -1;
  let endOfStarMatch = 0;
  while (inName < name.length) {
    if (pattern[inPattern] === '*') {
      lastStar = inPattern;
      endOfStarMatch = inName;
      inPattern++;
    } else if (pattern[inPattern] === '?' || pattern[inPattern] === name[inName]) {
      inPattern++;
      inName++;
    } else if (lastStar !== -1) {
      // Let the last star match one more character, and go on from there.
      endOfStarMatch++;
      inPattern = lastStar + 1;
      inName = endOfStarMatch;
    } else {
      return false;
    }
  }
  return /^\**$/.test(pattern.slice(inPattern));
}
