import { cpSync, readFileSync } from 'node:fs';
import { release } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { repository } from '../support/command.js';
import { testInfra } from '../support/infra.js';
import { describeWith, findProgram } from '../support/programs.js';

const ROLE = `${repository}test/render/role`;
const PACKAGE = 'library/taskservs/role';
const TEMPLATES = ['values', 'filters', 'statements', 'brackets', 'facts', 'lone-cr', 'lone-cr-body'];

const roleInfra = (vars, files = {}, server = {}) =>
  testInfra({
    'settings.yaml': {
      name: 'shop',
      servers: [
        { hostname: 'a.example', clean_created_clusters: false, taskservs: [{ name: 'role', vars }], ...server },
      ],
    },
    [`${PACKAGE}/package.yaml`]: { templates: 'ansible' },
    [`${PACKAGE}/default/install.sh`]: 'cp -r . ~/rendered',
    ...files,
  });

describeWith(['ansible-playbook'], 'beside ansible-core', () => {
  test('a role gives the same bytes', async () => {
    const vars = { limits: { hard: 9 }, quoted: null };
    const infra = roleInfra(vars);
    cpSync(`${ROLE}/templates`, join(infra.folder, PACKAGE, 'default'), { recursive: true });
    cpSync(`${ROLE}/defaults.yaml`, join(infra.folder, PACKAGE, 'defaults.yaml'));
    const template = { src: `${ROLE}/templates/{{ item }}.j2`, dest: `${infra.folder}/{{ item }}` };
    const tasks = [{ setup: { gather_subset: ['min', 'hardware', 'network'] } }, { template, loop: TEMPLATES }];
    infra.write({ 'play.yaml': [{ hosts: 'all', gather_facts: false, vars_files: [`${ROLE}/defaults.yaml`], tasks }] });
    // The tests' own programs come last on PATH, after any older one of the system.
    const program = findProgram('ansible-playbook', { isLastWanted: true });
    const flags = [
      '-i',
      'a.example,',
      '-c',
      'local',
      '-e',
      JSON.stringify({ ...vars, ansible_python_interpreter: '{{ ansible_playbook_python }}' }),
    ];
    const options = { cwd: infra.folder, stdin: 'ignore', env: { HOME: infra.home, ANSIBLE_PIPELINING: '1' } };
    await Promise.all([execa(program, [...flags, 'play.yaml'], options), infra.apply()]);
    for (const name of TEMPLATES) expect(infra.readOn('a.example', `rendered/${name}`), name).toBe(infra.read(name));
  });
});

test('what is not supported is refused by its name', async () => {
  const refusals = [
    ['{{ ansible_eth0 is defined }}', 'ansible_eth0'],
    ['{{ ansible_facts.mounts | default([]) }}', 'ansible_facts.mounts'],
    ['{{ ansible_facts | to_json }}', 'ansible_facts as a whole'],
    ['{{ hostvars[inventory_hostname].ansible_default_ipv4 }}', 'hostvars[…].ansible_default_ipv4'],
    ['{{ template_run_date }}', 'template_run_date'],
    ["{{ lookup('env', 'HOME') }}", "lookup('env')"],
    ['{{ "a" | ansible.utils.ipaddr }}', 'ansible.utils.ipaddr'],
    ['{{ 60 | random }}', 'the filter random'],
    ['{{ [] | to_yaml(canonical=true) }}', '"canonical"'],
    ['{{ "a".encode() }}', 'the method encode'],
    ['#jinja2: line_statement_prefix: "%"\n', 'line_statement_prefix'],
    ['#jinja2: trim_blocks: False\r{{ 1 }}\r', 'the #jinja2: line ends in a CR with no LF'],
    ['{{ no_such_name == 1 }}', 'no_such_name is undefined'],
    ['{{ circle }}', 'circle refers to itself'],
  ];
  const files = refusals.map(([text], index) => [`${PACKAGE}/default/${100 + index}.j2`, text]);
  const { errors } = await roleInfra({ circle: '{{ circle }}' }, Object.fromEntries(files)).json('validate');
  expect(errors.map(({ message }) => message)).toEqual(refusals.map(([, name]) => expect.stringContaining(name)));
});

test('a value from a reference is never expanded, and a label is a group', async () => {
  const vars = { given: '${{ env.GIVEN }}', all: '{{ groups.web }}' };
  const files = { [`${PACKAGE}/default/a.j2`]: '{{ given }} {{ all }} {{ provisioning.infra.name }}' };
  const infra = roleInfra(vars, files, { labels: { web: true } });
  await infra.ok('apply --check', { env: { GIVEN: '{{ 6 * 7 }}' } });
  const rendered = join(infra.folder, '.provisioning/created/on-server/a.example/role/library/a');
  expect(readFileSync(rendered, 'utf8')).toBe("{{ 6 * 7 }} ['a.example'] shop");
});

test('a fact is read from the server also where only a variable leads to it, and defaults cannot name an upload', async () => {
  const files = { [`${PACKAGE}/default/a.j2`]: '{{ motd }}', [`${PACKAGE}/default/motd.txt`]: '{{ ansible_kernel }}' };
  const infra = roleInfra({ motd: "{{ lookup('template', 'motd.txt') }}" }, files);
  await infra.apply();
  expect(infra.readOn('a.example', 'rendered/a')).toBe(release());

  infra.write({
    [`${PACKAGE}/package.yaml`]: {
      templates: 'ansible',
      vars: { data: { type: 'string', upload: true, default: '' } },
    },
    [`${PACKAGE}/defaults.yaml`]: { data: '~' },
  });
  expect((await infra.json('validate')).errors).toMatchObject([{ message: expect.stringContaining('is an upload') }]);
});
