import { keyOptions, literal, type ClientOption } from '../remote/ssh/client-options.js';
import type { Route } from '../remote/ssh/route.js';
import { oneLine } from '../base/text/printable.js';

/** A `Host` block for each server, and for each bastion on the way to one. */
export function sshConfig(routes: Route[]): string[] {
  const blocks = new Map<string, string[]>();
  const add = (route: Route): string => {
    const { host, port, user, bastion, proxyCommand } = route;
    const options: ClientOption[] = [
      ['HostName', literal(host)],
      ['Port', String(port)],
      ['User', /[\s#\\]/.test(user) ? JSON.stringify(user) : user],
      ...keyOptions(route),
    ];
    if (bastion) options.push(['ProxyJump', add(bastion)]);
    else if (proxyCommand !== undefined) options.push(['ProxyCommand', proxyCommand]);
    const lines = options.map((option) => oneLine(`  ${option.join(' ')}`));
    // Number the name if it is taken, since one bastion may be used with several logins.
    const stem = route.target.name.replace(/[^\w.-]/g, '-');
    let name = stem;
    for (let count = 2; blocks.has(name) && blocks.get(name)?.join() !== lines.join(); count++)
      name = `${stem}_${count}`;
    blocks.set(name, lines);
    return name;
  };
  routes.forEach(add);
  return [...blocks].flatMap(([name, lines], index) => [...(index > 0 ? [''] : []), `Host ${name}`, ...lines]);
}
