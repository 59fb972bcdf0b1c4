import { manifest as manifestValidator } from '#validators';
import type { HealthCheck, Manifest } from '../../schemas/source/package.js';
import type { Problems } from '../base/errors/problems.js';
import { check } from '../config/yaml/check.js';
import { positionOf, valueAt } from '../config/yaml/tree.js';
import { isResolved, substitute } from '../config/references/deferred.js';
import type { Check, InstallRecord } from '../remote/runner/record.js';
import { durationOr } from '../base/text/duration.js';
import { quote } from '../base/text/shell.js';
import type { RenderedInstall } from './renderer.js';

export function paceOf(health: Pick<HealthCheck, 'timeout' | 'interval'>): Pick<Check, 'timeoutMs' | 'intervalMs'> {
  return { timeoutMs: durationOr(health.timeout, 60_000), intervalMs: durationOr(health.interval, 1000) };
}

/** The health checks and services of this install's role. Those that depend on an unknown value are left out. */
export function healthOf(
  { install, installedAs, vars, addresses }: Pick<RenderedInstall, 'install' | 'installedAs' | 'vars' | 'addresses'>,
  problems: Problems,
): Pick<InstallRecord, 'checks' | 'services'> {
  const { health = [], services = {} } = install.package?.manifest ?? {};
  // Without a private address, `private_ip` reads the public one, since that is where services then listen.
  const server = {
    hostname: install.server.hostname,
    public_ip: addresses.pub,
    private_ip: addresses.priv || addresses.pub,
  };
  let resolved: Manifest = { health, services };
  if (!isResolved(resolved)) {
    const known = { vars, server, install: { name: installedAs ?? install.name } };
    const substituted = substitute(resolved, ({ path }) => valueAt(known, ...path));
    resolved = check(manifestValidator, substituted, problems) as Manifest;
  }
  const applies = (each: { roles?: string[] }): boolean =>
    isResolved(each) && (each.roles?.includes(install.role) ?? true);
  return {
    checks: (resolved.health ?? []).filter(applies).map((each) => ({
      ...probeOf(each, problems),
      ...paceOf(each),
    })),
    services: Object.fromEntries(
      Object.entries(resolved.services ?? {})
        .filter(([, service]) => applies(service))
        .map(([name, { unit, port }]) => [name, { unit, port }]),
    ),
  };
}

/** The shell command for a health check. It uses the first suitable program that the server has. */
function probeOf(health: HealthCheck, problems: Problems): Pick<Check, 'label' | 'command'> {
  const { command = 'false', http, tcp, file } = health;
  if (file !== undefined) {
    const path = file.startsWith('~/') ? `"$HOME"${quote(file.slice(1))}` : quote(file);
    return { label: `file ${file}`, command: `[ -e ${path} ] || { echo no such file: ${path}; exit 1; }` };
  }
  if (http !== undefined) {
    if (!/^https?:\/\/\S+$/.test(http)) {
      problems.add('invalid_value', `"${http}" is not an http or https URL`, { position: positionOf(health, 'http') });
    }
    return { label: `http ${http}`, command: httpProbe(http) };
  }
  if (tcp === undefined) return { label: command.trim().split('\n')[0] ?? '', command };
  const [, host = '127.0.0.1', port] = /^(?:\[?(\w[\w.:-]*|:[\w:]+)\]?:)?(\d+)$/.exec(tcp) ?? [];
  if (!port)
    problems.add('invalid_value', `"${tcp}" is not a port or HOST:PORT`, { position: positionOf(health, 'tcp') });
  return { label: `tcp ${tcp}`, command: tcpProbe(host, port ?? '0') };
}

function httpProbe(url: string): string {
  return `url=${quote(url)}
if command -v curl >/dev/null; then curl -fsS -g --noproxy '*' -m 10 -o /dev/null "$url"
elif command -v wget >/dev/null; then no_proxy='*' http_proxy= https_proxy= wget -q -O /dev/null "$url"
elif command -v busybox >/dev/null; then http_proxy= busybox wget -q -O /dev/null "$url"
else echo 'an http check needs curl or wget on the server'; exit 1; fi`;
}

function tcpProbe(host: string, port: string): string {
  return `set -- ${quote(host)} ${port}
if command -v bash >/dev/null; then bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$@"
elif command -v nc >/dev/null; then nc -w 2 "$@" </dev/null >/dev/null
elif command -v busybox >/dev/null; then busybox nc -w 2 "$@" </dev/null >/dev/null
else echo 'a tcp check needs bash or nc on the server'; exit 1; fi`;
}
