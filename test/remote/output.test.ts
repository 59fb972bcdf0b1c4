import { createHash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { describeWith } from '../support/programs.js';
import { logPath, LONG, oneServer } from './support.js';

// eslint-disable-next-line no-control-regex
const STEERING = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]|^\s*::|##(vso|teamcity)?\[/m;
const OWN_ANNOTATION = /^::error title=taskserv\/x\/a::(?=install\.sh exited with 1)/m;
const COMMANDS = [
  '\x1b[31mred\x1b[0m \x1b[2J\x1b]0;title\x07\x1b]52;c;aGk=\x07\x1bc\x1bP+q\x9b6n\u202e\b\b',
  '::error::boom',
  '  ::add-mask::word',
  'bar\r::stop-commands::token',
  '::set-output name=a::b',
  '##[group]x ##vso[task.complete result=Succeeded;] #\x1b[0m#[error]y',
  "##teamcity[buildStatus status='SUCCESS']",
].join('\n');

describeWith(['sshd'], 'what a script prints', () => {
  test('reaches terminals and CI logs as text, and its log byte for byte', async () => {
    const noise = createHash('shake256', { outputLength: 100_000 }).update('seed').digest();
    const junk = Buffer.concat([noise, Buffer.from(`\n${COMMANDS}\n`)]);
    const { infra } = await oneServer({ x: { 'install.sh': 'cat junk; exit 1', junk } });
    for (const command of ['apply', 'apply --verbose', 'logs', 'logs --remote', 'logs --json', 'apply --json']) {
      const { stdout, stderr } = await infra.run(command, { env: { GITHUB_ACTIONS: 'true' } });
      const unasked = command.startsWith('apply') ? stderr.replace(OWN_ANNOTATION, '') : stderr;
      expect(STEERING.exec(`${stdout}\n${unasked}`)?.[0], command).toBeUndefined();
      expect(stdout + stderr, command).toContain('boom');
      if (command === 'apply') expect(readFileSync(logPath(infra, 'taskserv/x/a')).equals(junk)).toBe(true);
    }
  });

  test('may be 1 GB, in lines or not, with a secret to look for, while memory stays flat', LONG, async () => {
    const half = 512 * 1024 * 1024;
    const { infra } = await oneServer(
      {
        x: {
          'install.sh': `head -c ${half} /dev/zero; yes 'a line of the usual kind' | head -c ${half}; echo; echo "$VAR_TOKEN"; exit 3`,
          'package.yaml': { vars: { token: { type: 'string', secret: true, default: 'Zq8-token-Zq8' } } },
        },
      },
      { sshd: { options: ['Ciphers aes128-gcm@openssh.com'] } },
    );
    infra.write({
      'peak.cjs': `process.on('exit', () => require('fs').writeFileSync('peak', String(process.resourceUsage().maxRSS)));`,
    });
    const env = { NODE_OPTIONS: '--max-old-space-size=64 --require ./peak.cjs' };
    const { errors, stderr } = await infra.json('apply', { env });
    expect(errors).toMatchObject([{ message: 'install.sh exited with 3' }]);
    expect(errors[0].details.at(-1)).toBe('***');
    expect(statSync(logPath(infra, 'taskserv/x/a')).size).toBe(2 * half + '\n***\n'.length);
    expect(stderr.length).toBeLessThan(1_000_000);
    expect(Number(infra.read('peak')) / 1024).toBeLessThan(300);
  });
});
