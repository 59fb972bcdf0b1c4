/** In lower case and with no final dot. The root stays a dot, as in the MX value `0 .`. */
export function canonicalHost(host: string): string {
  return host.toLowerCase().replace(/(?<=.)\.$/, '');
}

/** The whole name of a set, with no final dot. */
export function wholeName(name: string, zone: string): string {
  return name === '@' ? zone : `${name}.${zone}`;
}

/** The name of a set, from a whole name in its zone, in any case and with or without a final dot. */
export function relativeName(whole: string, zone: string): string {
  const host = canonicalHost(whole);
  if (host === zone) return '@';
  return host.endsWith(`.${zone}`) ? host.slice(0, -zone.length - 1) : host;
}

/** As short as it can be, and all in hexadecimal. What is no address stays as it is. */
export function shortIpv6(address: string): string {
  const url = `http://[${address}]`;
  return URL.canParse(url) ? new URL(url).hostname.slice(1, -1) : address;
}
