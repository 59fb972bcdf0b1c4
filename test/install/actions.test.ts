import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

test("a taskserv's declared action runs by its name, and editing it reinstalls nothing", async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'actions', defaults_servers: { taskservs: ['search'] }, servers: { a: {}, b: {} } },
    'library/taskservs/search/package.yaml': {
      actions: { reindex: { script: 'tools/index.sh', description: 'Rebuild the index' } },
    },
    'library/taskservs/search/default/install.sh': 'true',
    'library/taskservs/search/default/tools/index.sh': 'exit 1',
  });
  await infra.apply();
  infra.write({ 'library/taskservs/search/default/tools/index.sh': 'echo "$VAR_INDEX" >"$HOME/indexed"' });
  expect((await infra.apply()).changed).toEqual([]);
  expect((await infra.run('taskserv show search')).stdout).toContain('reindex: Rebuild the index');

  expect((await infra.json('taskserv run search reindex')).errors[0].message).toContain('--all');
  expect((await infra.json('taskserv run search reindx --all')).errors[0].hint).toContain('reindex');
  await infra.ok('taskserv run search reindex --server b --var index=products');
  expect(['a', 'b'].map((hostname) => infra.readOn(hostname, 'indexed'))).toEqual([undefined, 'products\n']);
});
