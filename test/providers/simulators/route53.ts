import { isDeepStrictEqual } from 'node:util';
import { Route53 } from '@aws-sdk/client-route-53';
import { AwsSimulator, xml } from './aws.js';

export const restError = (status, code, message = 'It cannot be done.') =>
  xml(status, `<ErrorResponse><Error><Code>${code}</Code><Message>${message}</Message></Error></ErrorResponse>`);

const all = (text, tag) => [...text.matchAll(new RegExp(`<${tag}>(.*?)</${tag}>`, 'gs'))].map(([, inner]) => inner);
const ENTITIES = { '&quot;': '"', '&apos;': "'", '&lt;': '<', '&gt;': '>', '&amp;': '&' };
const plain = (text) =>
  /^<!\[CDATA\[(.*)\]\]>$/s.exec(text)?.[1] ?? text.replace(/&\w+;/g, (entity) => ENTITIES[entity]);

/** A set in XML, as the key that names it and what a deletion must repeat. */
function parse(text) {
  const fields = (...tags) => tags.flatMap((tag) => all(text, tag).map(plain));
  return {
    key: fields('Name', 'Type', 'SetIdentifier').join(' '),
    data: fields('TTL', 'Value', 'DNSName', 'HostedZoneId', 'EvaluateTargetHealth', 'Weight').sort(),
  };
}

/**
 * moto's Route 53, behind what it lacks: a batch that fails unless each deletion matches and each creation is new,
 * wildcards listed as `\052`, zones listed from a name onwards, and short pages. Other requests go to EC2.
 */
export class Route53Simulator extends AwsSimulator {
  static type = 'route53';
  throttled = restError(400, 'Throttling');
  outage = restError(500, 'InternalFailure');
  pageSize = 300;
  reads = new Map();

  /** Past the faults. */
  route53 = new Route53({
    region: 'us-east-1',
    endpoint: 'http://127.0.0.1',
    credentials: { accessKeyId: 'dummy', secretAccessKey: 'dummy' },
    requestHandler: {
      handle: async ({ method, path, query, body: raw = '' }) => {
        const reply = await this.inTurn(() => this.forward({ method, path, query: new URLSearchParams(query), raw }));
        return { response: { statusCode: reply.status, headers: reply.headers, body: Buffer.from(reply.body) } };
      },
    },
  });

  /** Gives its id. */
  async addZone(Name, more = {}) {
    const { HostedZone } = await this.route53.createHostedZone({
      Name,
      CallerReference: `${this.nextNumber()}`,
      ...more,
    });
    return HostedZone.Id;
  }

  describe(request) {
    if (request.path === '/') return super.describe(request);
    const token = /Credential=([^/]+)/.exec(request.headers.authorization)?.[1];
    return { ...request, token, isWrite: request.method !== 'GET' };
  }

  async answer(request) {
    if (request.path === '/') return super.answer(request);
    if (!request.token.startsWith('token')) return restError(403, 'InvalidClientTokenId');
    const query = new URLSearchParams(request.query);
    if (request.path.endsWith('/hostedzonesbyname')) query.delete('dnsname');
    else if (!request.isWrite) query.set('maxitems', this.pageSize);
    return (request.isWrite && (await this.refusal(request))) || this.forward({ ...request, query });
  }

  /** moto is slow, so it answers each read once until the next write. */
  async forward({ method, path, query = '', raw = '' }) {
    const url = `${path}?${query}`;
    if (method === 'GET') {
      if (!this.reads.has(url)) this.reads.set(url, await this.account.send('route53', { method, path: url }));
      return this.reads.get(url);
    }
    this.reads.clear();
    // moto refuses to create what it has ever had.
    const body = raw.replaceAll('<Name>*', '<Name>\\052').replaceAll('<Action>CREATE', '<Action>UPSERT');
    return this.account.send('route53', { method, path: url, type: 'text/xml', body });
  }

  async refusal({ path, raw }) {
    const listed = await this.forward({ method: 'GET', path: path.replace(/\/$/, ''), query: 'maxitems=300' });
    if (listed.status !== 200) return listed;
    const sets = new Map(
      all(listed.body, 'ResourceRecordSet')
        .map(parse)
        .map(({ key, data }) => [key, data]),
    );
    for (const change of all(raw.replaceAll('<Name>*', '<Name>\\052'), 'Change')) {
      const { key, data } = parse(change);
      const isDeletion = all(change, 'Action')[0] === 'DELETE';
      if (isDeletion ? !isDeepStrictEqual(sets.get(key), data) : sets.has(key))
        return restError(400, 'InvalidChangeBatch', `The change of ${key} does not fit the zone`);
      if (all(change, 'Value').some((value) => value.length > 4000 || /[^ -~]/.test(value)))
        return restError(400, 'InvalidInput', `A value of ${key} is too long, or not escaped`);
      if (isDeletion) sets.delete(key);
      else sets.set(key, data);
    }
  }
}
