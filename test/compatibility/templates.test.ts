import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { linesOf, testInfra } from '../support/infra.js';
import { describeReleases, runReleased } from '../support/released.js';

const FOLDER = 'library/taskservs/app/default';

/** Where the released dialect differs from Python's Jinja. The result of each must stay. */
const SPELLING = `{{ true }} {{ none }} {{ [1.0, "a\\n\\"", none, (1, 2)] }} {{ {"a": [vars.list]} | pprint }} {{ 1e21 }} {{ 7 / 2 }}
{{ vars.list | tojson }} {{ {"a": ["<'"]} | tojson(indent=2) }} {{ "<'/" | e | e }} {{ 0.5 | quote }} {{ vars.list | quote }}
{{ "a_b.c d" | title }} {{ "a\\n\\nb\\n" | indent(2) }}| {{ 2.5 | round }} {{ 1.25 | round(1) }} {{ ["b", "A", "a"] | max }}
{{ ["b", "A", "a"] | sort(reverse=true) }} {{ "a" is sequence }} {{ true is number }} {{ 1 in "a1" }} {{ "3.7" | int }}
{% for item in vars.list %}{{ last | default(0) }}{% set last = item %}{{ loop.cycle("+", "-") }}
{% endfor %}
{% for item in none %}{% else %}{% set inner = 1 %}{% endfor %}{{ inner }} {% with a = 1, b = a %}{{ b }}{% endwith %}
{% macro m(a, b=2) %}{{ a }}{{ b }}{% endmacro %}{{ m(1, vars.missing) }} {% autoescape true %}{{ "<" }}{% endautoescape %}
{{ servers | groupby("hostname") | map("first") | list }} {{ servers | selectattr("labels.x") | list }} {{ "a" if false }}
`;

const withFiles = (files) =>
  testInfra({
    'settings.yaml': {
      name: 'shop',
      servers: [{ hostname: 'a', taskservs: [{ name: 'app', vars: { list: ['x', 2], rules: { b: 1, a: 2 } } }] }],
    },
    [`${FOLDER}/install.sh`]: 'cat page >>~/trace',
    ...files,
  });

describeReleases([], 'templates', (release) => {
  test('give the same bytes', async () => {
    const infra = withFiles({ [`${FOLDER}/page.j2`]: SPELLING });
    await runReleased(release, infra, 'apply');
    const released = infra.readOn('a', 'trace');
    await infra.ok('taskserv install app --force');
    expect(infra.readOn('a', 'trace')).toBe(released + released);
  });

  test("with a sorted map, or an editor's file, run nothing until the install next changes", async () => {
    const infra = withFiles({ [`${FOLDER}/page.j2`]: '{{ vars.rules | join }}\n', [`${FOLDER}/.DS_Store`]: 'Finder' });
    const trace = () => linesOf(infra.on('a', 'trace'));
    await runReleased(release, infra, 'apply');
    const { changed, warnings } = await infra.apply();
    expect([changed, warnings]).toEqual([[], [expect.stringContaining('sorted maps')]]);
    rmSync(join(infra.folder, FOLDER, '.DS_Store'));
    expect((await infra.apply()).changed).toEqual([]);

    infra.edit((settings) => (settings.servers[0].taskservs[0].vars.list = []));
    await infra.apply();
    expect(trace()).toEqual(['ab', 'ba']);
    infra.edit((settings) => (settings.servers[0].taskservs[0].vars.rules = { a: 2, b: 1 }));
    await infra.apply();
    expect(trace()).toEqual(['ab', 'ba', 'ab']);
  });
});
