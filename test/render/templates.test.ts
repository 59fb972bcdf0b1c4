import { availableParallelism, machine, totalmem } from 'node:os';
import { join } from 'node:path';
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

const rendered = (infra, path) => infra.read(`.provisioning/created/on-server/a/app/library/${path}`);

const withFiles = (vars, files) =>
  testInfra({
    'settings.yaml': `name: shop
defaults_servers: { clean_created_clusters: false }
servers: [{ hostname: a, taskservs: [{ name: app, vars: ${vars} }] }]`,
    [`${FOLDER}/install.sh`]: 'echo "$VAR_RULES" >~/rules',
    ...Object.fromEntries(Object.entries(files).map(([path, text]) => [join(FOLDER, path), text])),
  });

test('a map keeps its order, in a template and in the environment, and a new order is a change', async () => {
  const infra = withFiles('{ rules: { zebra: 1, apple: 2, "90": 3, 10: 4 } }', {
    'order.j2': '{{ vars.rules | join(" ") }} {{ vars.rules | tojson }} {{ {"b": 1, "a": 2} | list }}',
    'facts.j2': '{{ server.facts.arch }} {{ server.facts.cpus }} {{ server.facts.memory_mb }}',
  });
  await infra.apply();
  const json = '{"zebra":1,"apple":2,"90":3,"10":4}';
  expect(rendered(infra, 'order')).toBe(`zebra apple 90 10 ${json} ["b", "a"]`);
  expect(infra.readOn('a', 'rules')).toBe(`${json}\n`);
  expect(rendered(infra, 'facts')).toBe(`${machine()} ${availableParallelism()} ${Math.floor(totalmem() / 2 ** 20)}`);

  infra.write({ 'settings.yaml': infra.read('settings.yaml').replace('zebra: 1, apple: 2', 'apple: 2, zebra: 1') });
  expect((await infra.ok('plan')).step['taskserv/app/a'].reason).toBe('order changed');
});

test('what would give a wrong file is refused at its place, with the remedy', async () => {
  const mistakes = [
    ['password={{ vars.empty }}', 'vars.empty', 'has no value', "''"],
    ['{{ "a" ~ vars.map.empty }}', 'vars.map.empty', 'has no value', "''"],
    ['{{ vars.empty | int }}', 'vars.empty', 'has no value', "''"],
    ['echo ${#name}\n{# a remark #}', '${#', 'starts a comment', '{% raw %}'],
    ['echo "${#list[@]}"', '${#', 'starts a comment', '{% raw %}'],
    ['{{ 1 | to_jsno }}', 'to_jsno', 'to_jsno is unknown', '"to_json"'],
    ['{{ 1 | version("1") }}', 'version', 'version is unknown', 'is version'],
    ['{{ "12 GB" | int }}', 'int', 'not a number', 'default'],
    ['{{ "maybe" | bool }}', 'bool', 'neither yes nor no', 'empty'],
    ['{% include "nowhere.j2" %}', '"nowhere', 'no template "nowhere.j2"', 'beside'],
    ['{% include "../../../../settings.yaml" %}', '"..', 'has no template', 'beside'],
    ['{% if true %}', 'if', 'never closed by endif', undefined],
    ['{% set _ = servers.append(1) %}', 'servers', 'cannot be changed', 'copy'],
  ];
  const files = Object.fromEntries(mistakes.map(([text], index) => [`${100 + index}.j2`, `\n${text}`]));
  const { errors } = await withFiles('{ empty: , map: { empty: } }', files).json('validate');
  expect(errors.map(({ line, column, message, hint }) => [line, column, message, hint])).toEqual(
    mistakes.map(([text, place, message, hint]) => [
      2,
      text.indexOf(place) + 1,
      expect.stringContaining(message),
      hint && expect.stringContaining(hint),
    ]),
  );
});

test('a likely mistake that has always passed gets a warning, and its cure gets none', async () => {
  const infra = withFiles('{ flag: no, version: "10", empty: }', {
    'a.j2': '{{ vars.prot == 80 }}\n{{ [1] | join(vars.glue) }}\n{{ 1 if vars.flag }}\n{{ vars.version > 9 }}',
    'b.j2': `{{ vars.prot | default(1) == 80 }} {{ vars.flag | bool }} {{ vars.version | int > 9 }}
      {{- servers | selectattr("labels.tier", "eq", "db") | list }} {{ vars.empty | default("d") }}
      {{- vars.empty is defined }} {{ vars.empty is none }} {{ "on" if vars.empty else "off" }}`,
  });
  expect((await infra.ok('apply --check')).warnings).toEqual([
    expect.stringMatching(/a\.j2:1:4: vars\.prot is undefined/),
    expect.stringMatching(/a\.j2:2:15: vars\.glue is undefined/),
    expect.stringMatching(/a\.j2:3:9: .*"\| bool"/),
    expect.stringMatching(/a\.j2:4:4: .*"\| int"/),
  ]);
  expect(rendered(infra, 'b')).toBe('false false true[] dfalse true off');
});

test('templates include, import and extend each other, and a part that needs more is not sent', async () => {
  const infra = withFiles('{ size: 3 }', {
    '../package.yaml': { include: ['common/macros.j2'] },
    '../../../common/macros.j2': '{% macro pair(name) %}{{ name }}={{ vars[name] }}{% endmacro %}',
    'conf/base.j2': '[{% block body %}base{% endblock %}]',
    'conf/row.j2': '{{ item }}@{{ servers | length }};',
    'conf/app.j2': `#jinja2: trim_blocks: True
{% extends "base.j2" %}{% from "common/macros.j2" import pair %}
{% block body %}
{{ super() }} {{ pair("size") }} {% for item in [1, 2] %}{% include "row.j2" %}{% endfor %}
{% endblock %}`,
  });
  await infra.ok('apply --check');
  expect(rendered(infra, 'conf/app')).toBe('[base size=3 1@1;2@1;]');
  expect(rendered(infra, 'conf/base')).toBe('[base]');
  expect(() => rendered(infra, 'conf/row')).toThrow('ENOENT');
});

test("each server gets its own folder's includes, and no filter shows a secret in a diff", async () => {
  const server = (hostname) => ({ hostname, taskservs: [{ name: 'app', install_mode: 'server', vars: { word } }] });
  const word = `ZQ'1 ${'ZQ.2 ZQ\\3 '.repeat(12)}ZQ/4`;
  const infra = testInfra({
    'settings.yaml': { name: 'shop', servers: [server('a'), server('b')] },
    'library/taskservs/app/package.yaml': { include: ['common'], vars: { word: { type: 'string', secret: true } } },
    'library/common/page.j2': '{% include "own" ~ ".conf" %}',
    'library/common/forms.j2': '{{ {"a": vars.word} | to_nice_yaml }} {{ vars.word | regex_escape }} {{ [vars.word] }}',
    ...Object.fromEntries(['a', 'b'].map((name) => [`taskservs/app/${name}/default/own.conf`, `key of ${name}`])),
    ...Object.fromEntries(['a', 'b'].map((name) => [`taskservs/app/${name}/default/install.sh`, 'cp common/page ~'])),
  });
  const { all } = await infra.ok('plan --diff');
  expect([all.includes('key of b'), all.includes('ZQ')]).toEqual([true, false]);
  await infra.ok('server create');
  await infra.apply();
  expect(['a', 'b'].map((name) => infra.readOn(name, 'page'))).toEqual(['key of a', 'key of b']);
  await infra.ok('plan --exit-code');
});
