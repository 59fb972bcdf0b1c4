import { chmodSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';

const FOLDER = 'library/taskservs/app/default';

const withTree = () =>
  testInfra({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: ['app'] }] },
    [`${FOLDER}/install.sh`]: "find tree -printf '%p %y %m\\n' | sort >~/listing",
    [`${FOLDER}/tree/private`]: 'one\ntwo\n',
    [`${FOLDER}/tree/page.j2`]: '{{ 1 }}\n',
  });

test("a tree arrives as the manual says, and an editor's files are no change", async () => {
  const infra = withTree();
  const at = (path) => join(infra.folder, FOLDER, path);
  mkdirSync(at('tree/spool/new'), { recursive: true });
  symlinkSync('private', at('tree/link'));
  chmodSync(at('tree/private'), 0o600);
  await infra.apply();
  expect(infra.readOn('a', 'listing').trim().split('\n')).toEqual([
    'tree d 755',
    'tree/link f 644',
    'tree/page f 644',
    'tree/private f 644',
    'tree/spool d 755',
    'tree/spool/new d 755',
  ]);

  const scraps = [
    '.install.sh.swp',
    'install.sh~',
    '#install.sh#',
    'tree/.DS_Store',
    'tree/._page.j2',
    '__pycache__/a',
  ];
  infra.write(Object.fromEntries(scraps.map((path) => [`${FOLDER}/${path}`, '{{'])));
  symlinkSync('nobody.1', at('.#install.sh'));
  rmSync(at('tree/spool'), { recursive: true });
  await infra.ok('plan --exit-code');
});

describeWith(['git'], 'in git', () => {
  test('a checkout with CRLF and no modes, as on a Windows drive, has the same digest', async () => {
    const infra = withTree();
    await infra.apply();
    const script = `git init -q; git add library; git config core.autocrlf true; git config core.fileMode false
      rm -r library; git checkout -q -- library; chmod -R 777 library`;
    await execa('sh', ['-ec', script], { cwd: infra.folder, env: { HOME: infra.home } });
    expect(infra.read(`${FOLDER}/tree/private`)).toBe('one\r\ntwo\r\n');
    await infra.ok('plan --exit-code');
  });
});
