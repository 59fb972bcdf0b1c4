import { expect, test } from 'vitest';
import { foldMarks, markedBy, markName, markOf, markText } from '../../../src/providers/dns/marks.js';
import { fromZoneText, splitText, toZoneText } from '../../../src/providers/dns/zone-text.js';
import { SAMPLE_SETS, SAMPLE_TEXTS } from '../contract/zones.js';

const WEB = { name: 'web', type: 'A', ttl: 60, values: ['192.0.2.1'] };

test.each([
  ['shop', 'A', '_provisioning-a.shop'],
  ['@', 'MX', '_provisioning-mx'],
  ['*', 'AAAA', '_provisioning-aaaa-wildcard'],
  ['*.apps', 'CNAME', '_provisioning-cname-wildcard.apps'],
  ['_sip._tcp', 'SRV', '_provisioning-srv._sip._tcp'],
])('the mark of %s %s is %s', (name, type, mark) => {
  expect(markName({ name, type })).toBe(mark);
  expect(markedBy({ name: mark, type: 'TXT' })).toEqual({ name, type });
  expect(markedBy({ name: mark, type: 'A' })).toBeUndefined();
});

test.each([
  [['provisioning format=1 infra=shop'], 'shop'],
  [['provisioning format=2 infra=blog more=1'], 'blog'],
  [[markText('shop'), markText('blog')], 'blog'],
  [['a note'], undefined],
])('the mark %j gives the owner %s', (values, owner) => {
  expect(foldMarks([{ ...markOf(WEB, 'shop'), values }, WEB], 'shop')).toEqual([{ ...WEB, owner }]);
});

test('a later format of our own mark is refused', () => {
  const mark = { ...markOf(WEB, 'shop'), values: ['provisioning format=2 infra=shop'] };
  expect(() => foldMarks([WEB, mark], 'shop')).toThrow(expect.objectContaining({ code: 'unknown_format' }));
});

test.each([
  ['TXT', '', 10, '""'],
  ['TXT', 'a "b" \\ é\n', 10, '"a \\"b\\" \\\\ \\195\\169\\010"'],
  ['TXT', 'é', 8, '"\\303\\251"'],
  ['TXT', 'x'.repeat(256), 10, `"${'x'.repeat(255)}" "x"`],
  ['MX', '10 mail.example.com', 10, '10 mail.example.com.'],
  ['MX', '0 .', 10, '0 .'],
  ['CAA', '0 issue "a\\"b"', 10, '0 issue "a\\"b"'],
])('writes and reads the %s value %j', (type, value, radix, text) => {
  expect(toZoneText(type, value, radix)).toBe(text);
  expect(fromZoneText(type, text, radix)).toBe(value);
});

test.each([
  ['TXT', 'bare "and é"', 'bareand é'],
  ['AAAA', '2001:0DB8:0:0:0:0:0:1', '2001:db8::1'],
  ['SRV', '0  5\t443 SIP.Example.NET.', '0 5 443 sip.example.net'],
  ['CNAME', 'web', 'web.example.com'],
  ['MX', '10 @', '10 example.com'],
  ['CAA', '0 ISSUE example.net', '0 issue "example.net"'],
])('reads %s %s as a person may write it', (type, text, value) => {
  expect(fromZoneText(type, text, 10, 'example.com')).toBe(value);
});

test.each([8, 10])('every sample comes back from its text in base %d', (radix) => {
  for (const { type, values } of [...SAMPLE_SETS, { type: 'TXT', values: SAMPLE_TEXTS }]) {
    expect(values.map((value) => fromZoneText(type, toZoneText(type, value, radix), radix))).toEqual(values);
  }
});

test('no string of a TXT record ends within a character', () => {
  expect(splitText(`${'x'.repeat(253)}🙂`).map(String)).toEqual(['x'.repeat(253), '🙂']);
});
