import { isIPv6 } from 'node:net';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { noCredentials } from '../../src/providers/cloud/credentials.js';
import { canonicalHost } from '../../src/providers/dns/names.js';
import type { ProviderContext } from '../../src/providers/provider.js';
import type { Key } from './tsig.js';

const HOST_AND_PORT = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i;
const BASE_64 = /^[A-Za-z0-9+/]{2,}={0,2}$/;

export interface Address {
  host: string;
  port: number;
}

export function addressOf({ settings: { server = '' }, accountName }: ProviderContext): Address {
  if (isIPv6(server)) return { host: server, port: 53 };
  const [, ipv6, host = ipv6, digits = '53'] = HOST_AND_PORT.exec(server) ?? [];
  const port = Number(digits);
  if (host && port > 0 && port < 65_536) return { host, port };
  throw new ProvisioningError('invalid_endpoint', `providers.${accountName}.server must be HOST or HOST:PORT`, {
    hint: 'Name the primary name server, such as ns1.example.com, 192.0.2.53:5353 or [2001:db8::53]:5353.',
  });
}

export function keyOf(context: ProviderContext): Key {
  const { settings, accountName, operator } = context;
  const secret = settings.key?.secret.replace(/\s/g, '');
  if (!settings.key || !secret) throw noCredentials(context, `Set providers.${accountName}.key to a TSIG key.`);
  operator.mask(secret);
  if (!BASE_64.test(secret)) {
    throw new ProvisioningError('invalid_credentials', `providers.${accountName}.key.secret is not in base 64`, {
      hint: "Give it as the name server's configuration has it, without the quotes.",
    });
  }
  const { name, algorithm = 'hmac-sha256' } = settings.key;
  return { name: canonicalHost(name), algorithm, secret: Buffer.from(secret, 'base64') };
}
