import { createHmac } from 'node:crypto';
import { join } from 'node:path';
import { execa } from 'execa';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KnownHosts, withoutHost } from '../../src/remote/ssh/host-keys/known-hosts.js';
import { strings } from '../../src/base/text/ssh-wire.js';
import { testFolder } from '../support/folders.js';
import { describeWith } from '../support/programs.js';

const seed = 4251;
const NAMES = ['web', 'web-1', 'db.example.com', '10.0.0.1', '[10.0.0.1]:2222', '2001:db8::1', '[2001:db8::1]:2222'];
const name = fc.constantFrom(...NAMES);
const pattern = fc.oneof(
  name,
  fc.constantFrom('*', 'web*', 'WEB-?', '*.example.com', '[10.*]:*', '!web-1', '!*:2222', '*1*'),
);
const hashed = fc.tuple(name, fc.uint8Array({ minLength: 20, maxLength: 20 })).map(([host, salt]) => {
  return `|1|${Buffer.from(salt).toString('base64')}|${createHmac('sha1', salt).update(host).digest('base64')}`;
});
const key = fc
  .nat(255)
  .map((byte) => `ssh-ed25519 ${strings('ssh-ed25519', Buffer.alloc(32, byte)).toString('base64')}`);
const entry = fc
  .tuple(
    fc.constantFrom('', '', '', '  ', '@revoked ', '@cert-authority ', '# '),
    fc.oneof(
      hashed,
      fc.array(pattern, { minLength: 1, maxLength: 3 }).map((list) => list.join(',')),
    ),
    fc.constantFrom(' ', '\t', '  '),
    key,
    fc.constantFrom('', ' a comment', '\r'),
  )
  .map((parts) => parts.join(''));
const file = fc.array(entry, { maxLength: 12, size: 'max' }).map((lines) => `${lines.join('\n')}\n`);

const marked = (hosts, host) => ['revoked', 'cert-authority'].flatMap((marker) => hosts.markedKeys(marker, host));
const texts = (keys) => keys.map(({ key }) => key.text).sort();

describeWith(['ssh-keygen'], 'known_hosts', () => {
  test('finds the lines that ssh-keygen finds', async () => {
    const agrees = fc.asyncProperty(file, name, async (text, host) => {
      const path = join(testFolder({ hosts: text }), 'hosts');
      const { stdout } = await execa('ssh-keygen', ['-F', host, '-f', path], { reject: false });
      const hosts = new KnownHosts(text);
      const ours = [...hosts.keys(host), ...marked(hosts, host)]
        .map(({ line }) => line)
        .sort((one, other) => one - other);
      expect(ours).toEqual([...stdout.matchAll(/found: line (\d+)/g)].map((match) => Number(match[1])));
    });
    await fc.assert(agrees, { seed, numRuns: 100 });
  });
});

test('removing a host leaves the other hosts and all markers as they were', () => {
  const removes = fc.property(file, name, (text, host) => {
    const [before, after] = [new KnownHosts(text), new KnownHosts(withoutHost(text, host))];
    for (const each of NAMES) {
      expect(texts(after.keys(each))).toEqual(each === host ? [] : texts(before.keys(each)));
      expect(texts(marked(after, each))).toEqual(texts(marked(before, each)));
    }
  });
  fc.assert(removes, { seed, numRuns: 300 });
});

test('junk between the lines changes nothing', () => {
  const junk = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('web ssh-ed25519', 'web ssh-rsa AAAA', '|1|', '@what *'),
  );
  const skips = fc.property(file, junk, name, (text, noise, host) => {
    const noisy = text.replaceAll('\n', () => `\n${noise}\n`);
    expect(texts(new KnownHosts(noisy).keys(host))).toEqual(texts(new KnownHosts(text).keys(host)));
  });
  fc.assert(skips, { seed, numRuns: 300 });
});
