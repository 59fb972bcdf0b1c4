import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

const FOLDER = 'library/taskservs/app/default';

const withTemplates = (templates) =>
  testInfra({
    'settings.yaml': {
      name: 'shop',
      defaults_servers: { clean_created_clusters: false },
      servers: [{ hostname: 'a', taskservs: [{ name: 'app', vars: { title: 'Shop', zero: 0, list: ['x', 'y'] } }] }],
    },
    [`${FOLDER}/install.sh`]: 'true',
    ...Object.fromEntries(templates.map((text, index) => [`${FOLDER}/${100 + index}.j2`, text])),
  });

test('an undefined name is an error also where a filter or ~ takes it', async () => {
  const mistakes = [
    ['{{ vars.titel | upper }}', 'vars.titel'],
    ['{{ vars.title | upper }} {{ vars.titel|tojson }}', 'vars.titel'],
    ['{{ titel | trim | lower }}', 'titel'],
    ['{{ vars["titel"] | int }}', 'vars["titel"]'],
    ['{% set a = "}}" ~ vars.titel %}', 'vars.titel'],
    ['{{ vars.titel ~ "a" }}', 'vars.titel'],
    ['{{ vars.list[-9] | string }}', 'vars.list[-9]'],
    ['{{ vars[vars.title] | upper }}', 'vars[vars.title]'],
    ['{{ vars["no pe"] | upper }}', 'vars["no pe"]'],
    ['{{ vars.titel | quote }}', 'vars.titel'],
    ['{{ vars.title | upper }} {{ vars.other }}', 'vars.other'],
  ];
  const { errors } = await withTemplates(mistakes.map(([text]) => `\n${text}`)).json('validate');
  expect(errors.map(({ message, line, column }) => [message, line, column])).toEqual(
    mistakes.map(([text, name]) => [`${name} is undefined`, 2, text.indexOf(name) + 1]),
  );
});

test('names that are defined, optional or only text render as they are written', async () => {
  const cases = [
    ['{{ vars.zero | int }} {{ vars.list | join("|") }} {{ vars.list[1] ~ vars.title.lower() }}', '0 x|y yshop'],
    ['{{ vars.no | default("d") | upper }} {{ "a" ~ vars.no | d("b") }} {{ "a" ~ vars.no is defined }}', 'D ab afalse'],
    ['{% if vars.no is defined %}{{ vars.no | upper }}{% endif %}.', '.'],
    ['{% raw %}{{ a | b }}{% endraw %} a | b {# c | d #}{{ "e | f" ~ \'g ~ h\' }}', '{{ a | b }} a | b e | fg ~ h'],
    ['{% raw %}endraw {{ a | b }}{% endraw %}', 'endraw {{ a | b }}'],
    [`{{ vars.\n title |${' '.repeat(99)}upper | lower }} {{ vars.no |\n${' '.repeat(99)}d(1) }}`, 'shop 1'],
    ['{% for a in [2, 1] | sort %}{{ a }}{% endfor %}{{ vars.list[1 if true else 0] | upper }}', '12Y'],
    ['{{ {"a": {"b": 1}, "c": {"d": {"e": 1}}, "n": servers | length}.n }}', '1'],
    ['{% filter upper | trim %} a {% endfilter %}{% set b | upper %}b{% endset %}{{ b }}', 'AB'],
    ['{{ 1 is odd | string }} {{ none | default("n", true) }} {{ 1e3 | int }} {{ true | string }}', 'true n 1000 true'],
  ];
  const infra = withTemplates(cases.map(([text]) => text));
  await infra.ok('apply --check');
  const rendered = cases.map((_, index) => infra.read(`.provisioning/created/on-server/a/app/library/${100 + index}`));
  expect(rendered).toEqual(cases.map(([, text]) => text));
});
