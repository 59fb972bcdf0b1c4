import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';
import { describeWith } from '../support/programs.js';

const SUM = createHash('sha256').update('program').digest('hex');

function download(base, target) {
  const script = '. ./shared/debian.sh; . ./shared/download.sh; download "$BASE" v1/tool "$1" "$2"';
  const env = { PATH: process.env.PATH, BASE: base };
  return execa('sh', ['-ec', script, 'sh', SUM, target], {
    cwd: repository,
    extendEnv: false,
    env,
    reject: false,
    all: true,
  });
}

describeWith(['curl', 'sha256sum'], 'a pinned download', () => {
  test.each(['', 'file://'])('comes from a folder named "%s/…", once', async (scheme) => {
    const folder = testFolder({ 'mirror/v1/tool': 'program' });
    expect((await download(`${scheme}${folder}/mirror/`, `${folder}/out/tool`)).exitCode).toBe(0);
    expect(readFileSync(`${folder}/out/tool`, 'utf8')).toBe('program');
    expect(await download(`${scheme}${folder}/gone`, `${folder}/out/tool`)).toMatchObject({ exitCode: 0, all: '' });
  });

  test('leaves the target alone when the file differs or is missing', async () => {
    const folder = testFolder({ 'mirror/v1/tool': 'other', 'out/tool': 'old' });
    const wrong = await download(`${folder}/mirror`, `${folder}/out/tool`);
    expect(wrong).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(`but must have ${SUM}`) });
    const missing = await download(`${folder}/gone`, `${folder}/out/tool`);
    expect(missing).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(`Could not fetch ${folder}/gone`) });
    expect(readdirSync(`${folder}/out`)).toEqual(['tool']);
    expect(readFileSync(`${folder}/out/tool`, 'utf8')).toBe('old');
  });

  test("sends a mirror's password, and does not print it", async () => {
    const expected = `Basic ${btoa('reader:open-sesame')}`;
    const server = createServer(({ headers }, response) =>
      response.end(headers.authorization === expected ? 'program' : ''),
    );
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const address = `127.0.0.1:${server.address().port}`;
    const result = await download(`http://reader:open-sesame@${address}`, `${testFolder()}/tool`);
    expect(result).toMatchObject({ exitCode: 0, all: `Fetching http://${address}/v1/tool` });
  });
});
