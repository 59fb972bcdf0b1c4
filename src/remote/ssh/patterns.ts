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
