import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Stands in for the node that the test's control plane lacks. The pods of Jobs end at once, and fail if they have the
 * label `fails`. All others become ready. `ran` lists the Jobs in the order in which they ran, as NAMESPACE/NAME.
 */
export function pretendNode(server) {
  const ca = readFileSync(`${server.folder}/ca.crt`);
  const call = (path, body?) =>
    new Promise((resolve, reject) => {
      const headers = { authorization: 'Bearer admin-token', 'content-type': 'application/merge-patch+json' };
      request({ host: '127.0.0.1', port: server.port, path, ca, headers, method: body ? 'PATCH' : 'GET' }, resolve)
        .on('error', reject)
        .end(body && JSON.stringify(body));
    }).then(text);
  const ran = [];
  let isStopped = false;
  const ended = (async () => {
    while (!isStopped) {
      for (const { metadata } of JSON.parse(await call('/api/v1/pods?fieldSelector=status.phase%3DPending')).items) {
        const { name, namespace, labels = {} } = metadata;
        const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z' }];
        let status = { phase: 'Running', conditions };
        if (labels['job-name']) {
          status = { phase: labels.fails ? 'Failed' : 'Succeeded' };
          ran.push(`${namespace}/${labels['job-name']}`);
        }
        await call(`/api/v1/namespaces/${namespace}/pods/${name}/status`, { status });
      }
      await sleep(100);
    }
  })();
  return {
    ran,
    ranIn: (namespace) => ran.filter((each) => each.startsWith(`${namespace}/`)).map((each) => each.split('/')[1]),
    async stop() {
      isStopped = true;
      await ended;
    },
  };
}
