import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SshConfig } from '../../src/remote/ssh/config/lookup.js';
import { findRoute } from '../../src/remote/ssh/route.js';
import { writeFiles } from '../support/folders.js';
import { seeded, soup } from '../support/fuzz.js';
import { setUp } from './support.js';

// Without Match and ProxyCommand, finding a route runs no program. Nothing is dialled.
const KEYWORDS = [
  'Host',
  'HostName',
  'Port',
  'User',
  'IdentityFile',
  'IdentityAgent',
  'ProxyJump',
  'ConnectTimeout',
].concat(['ServerAliveInterval', 'UserKnownHostsFile', 'HostKeyAlias', 'AddressFamily', 'constructor', '#', '']);
const value = soup('a', '*', '!', '"', "'", '\\', ' ', '%h', '%', '${A}', '~', '1', 'm', ':', '@', '[', ']', ',', '\0');
const line = fc.oneof(
  fc.tuple(fc.constantFrom(...KEYWORDS), fc.constantFrom(' ', '=', '\t'), fc.oneof(value, soup('1', 'a'))),
  fc.tuple(fc.constant('Include ./'), soup('config', '*', '?', '[', ']', '(', '!', '\\', '\0', 'a'.repeat(150))),
);

test('any SSH configuration gives a route, or an error that names it', async () => {
  const { home, target } = setUp();
  const property = fc.asyncProperty(fc.array(line, { maxLength: 3 }), async (lines) => {
    writeFiles(join(home, '.ssh'), { config: lines.map((parts) => parts.join('')).join('\n') });
    const outcome = await findRoute(new SshConfig(), target({ host: '127.0.0.1' })).catch((error) => error);
    if (outcome instanceof Error) expect(outcome.code, outcome.stack).toBe('ssh_config_invalid');
    else expect(outcome.port > 0 && outcome.port < 65_536 && outcome.timeoutSeconds > 0).toBe(true);
  });
  await fc.assert(property, seeded(400));
});
