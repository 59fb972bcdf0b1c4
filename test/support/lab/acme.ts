// A certificate authority and a name server for a lab. Both are pebble's, and listen on the lab's own address.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { writeFiles } from '../folders.js';
import { startDaemon } from './daemon.js';

export const acmeNeeds = ['pebble', 'pebble-challtestsrv', 'openssl', 'curl'];

/** Servers and authorities resolve names here. Resolves to a function that gives a name its addresses. */
export async function startNameServer(lab) {
  const management = `${lab.address}:8055`;
  const off = ['defaultIPv4', 'defaultIPv6', 'http01', 'https01', 'tlsalpn01'].map((name) => `-${name}=`);
  await startDaemon(lab, 8055, 'pebble-challtestsrv', [
    ...off,
    `-dns01=${lab.address}:53`,
    `-management=${management}`,
  ]);
  const post = (path, body) =>
    lab.run('curl', ['-fsS', '--data', JSON.stringify(body), `http://${management}/${path}`]);
  return async (host, addresses) => {
    await post('clear-a', { host });
    await post('add-a', { host, addresses });
  };
}

/** `seconds` is how long its certificates last. */
export async function startAuthority(lab, { port = 14000, seconds = 90 * 86_400 } = {}) {
  const folder = `${lab.folder}/pebble-${port}`;
  const [certificate, privateKey, root] = ['own.crt', 'own.key', 'root.crt'].map((name) => `${folder}/${name}`);
  const management = `${lab.address}:${port + 1000}`;
  const pebble = {
    listenAddress: `${lab.address}:${port}`,
    managementListenAddress: management,
    certificate,
    privateKey,
  };
  const config = { pebble: { ...pebble, httpPort: 80, tlsPort: 443, certificateValidityPeriod: seconds } };
  writeFiles(folder, { 'config.json': JSON.stringify(config) });
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', privateKey];
  const names = ['-subj', '/CN=pebble', '-addext', `subjectAltName=IP:${lab.address}`];
  await lab.run('openssl', ['req', '-x509', ...key, ...names, '-out', certificate]);
  const args = ['-config', `${folder}/config.json`, '-dnsserver', `${lab.address}:53`];
  const env = { PEBBLE_VA_NOSLEEP: '1', PEBBLE_WFE_NONCEREJECT: '0', PEBBLE_AUTHZREUSE: '0' };
  const daemon = await startDaemon(lab, port + 1000, 'pebble', args, { env });
  await lab.run('curl', ['-fsS', '--cacert', certificate, '--output', root, `https://${management}/roots/0`]);
  return {
    vars: { acme_directory: `https://${lab.address}:${port}/dir`, acme_trust: readFileSync(certificate, 'utf8') },
    /** The file with the root of what it issues. */
    root,
    orders: () => daemon.log.match(/Added order/g)?.length ?? 0,
    /** What a server shows for a name. Undefined unless that is valid, and from this authority. */
    async shownBy(address, name) {
      const checks = ['-CAfile', root, '-verify_return_error', '-verify_hostname', name];
      const args = ['s_client', '-connect', `${address}:443`, '-servername', name, ...checks];
      const { failed, stdout } = await lab.run('openssl', args, { reject: false });
      return failed ? undefined : new X509Certificate(stdout);
    },
  };
}
