import { randomBytes } from 'node:crypto';
import { conformsToCloudflare } from './cloudflare-conformance.js';
import { Refusal, remove, Simulator } from './simulator.js';

const newId = () => randomBytes(16).toString('hex');
const success = (result, more = {}) => ({
  status: 200,
  body: { success: true, errors: [], messages: [], result, ...more },
});
const failure = (status, code, message) => ({
  status,
  body: { success: false, errors: [{ code, message }], messages: [], result: null },
});

function refuse(...details) {
  throw new Refusal(failure(...details));
}

/** Cloudflare's zones and DNS records, with the limits of the free plan. */
export class CloudflareSimulator extends Simulator {
  static type = 'cloudflare';
  prefix = '/client/v4';
  conform = conformsToCloudflare;
  denied = failure(403, 9109, 'Invalid access token');
  throttled = failure(429, 971, 'Please wait and consider throttling your request speed');
  outage = { status: 502, body: '<html>' };
  /** Far fewer than are asked for, so that paging is cheap to test. */
  pageSize = 10;
  zones = [];

  settings(token) {
    return { token, endpoint: this.url + this.prefix };
  }

  addZone(name, status = 'active') {
    this.zones.push({ id: newId(), name, status, records: [] });
    return this.zones.at(-1);
  }

  /** Adds a record as the dashboard would. */
  addRecord(zone, body) {
    const created_on = new Date(Date.UTC(2026, 0) + this.nextNumber()).toISOString();
    const record = { id: newId(), created_on, ttl: 1, proxied: false, comment: null, tags: [], settings: {} };
    zone.records.push(record);
    return this.fill(zone, record, body);
  }

  routes = {
    'GET /zones': ({ query }) => {
      const zones = this.zones.filter(({ name }) => name === query.get('name'));
      return this.page(
        query,
        zones.map(({ records, ...zone }) => zone),
      );
    },

    'GET /zones/:/dns_records': ({ query }, id) => {
      const has = (key, value) => !query.has(key) || query.get(key).toLowerCase() === value.toLowerCase();
      const records = this.zone(id).records.filter(({ name, type }) => has('name.exact', name) && has('type', type));
      const keyOf = ({ type, name, content }) => `${type} ${name} ${content}`;
      return this.page(
        query,
        records.toSorted((a, b) => keyOf(a).localeCompare(keyOf(b))),
      );
    },

    'POST /zones/:/dns_records/batch': ({ body: { deletes = [], patches = [], posts = [] } }, zoneId) => {
      const draft = structuredClone(this.zone(zoneId));
      const find = (id) => draft.records.find((each) => each.id === id) ?? refuse(404, 81044, 'Record does not exist.');
      const result = {
        deletes: deletes.map(({ id }) => find(id)),
        patches: [],
        posts: [],
      };
      for (const record of result.deletes) remove(draft.records, record);
      for (const { id, ...body } of patches) result.patches.push(this.fill(draft, find(id), body));
      for (const body of posts) result.posts.push(this.addRecord(draft, body));
      this.zone(zoneId).records = draft.records;
      return success(result);
    },
  };

  zone(id) {
    return this.zones.find((zone) => zone.id === id) ?? refuse(403, 10000, 'Authentication error');
  }

  page(query, items) {
    const page = Number(query.get('page') ?? 1);
    const size = Math.min(Number(query.get('per_page') ?? Infinity), this.pageSize);
    const result = items.slice((page - 1) * size, page * size);
    const totals = { total_count: items.length, total_pages: Math.ceil(items.length / size) };
    return success(result, { result_info: { page, per_page: size, count: result.length, ...totals } });
  }

  fill(zone, record, body) {
    const { name, type, ttl, data, comment } = Object.assign(record, body);
    if (type === 'CAA') record.content = `${data.flags} ${data.tag} "${data.value}"`;
    if (type === 'SRV')
      Object.assign(record, { priority: data.priority, content: `${data.weight} ${data.port} ${data.target}` });
    if (record.proxied) record.ttl = 1;
    if (!`.${name}`.endsWith(`.${zone.name}`)) this.violations.push(`${name} is not a whole name`);
    if (ttl !== 1 && (ttl < 60 || ttl > 86_400)) refuse(400, 9021, 'TTL must be between 60 and 86400 seconds, or 1.');
    if (comment?.length > 100) refuse(400, 9313, 'The comment is longer than 100 characters.');
    const neighbours = zone.records.filter((other) => other !== record && other.name === name);
    for (const other of neighbours) {
      if (other.type === type && other.content === record.content && other.priority === record.priority) {
        refuse(400, 81058, 'An identical record already exists.');
      }
      const types = [type, other.type];
      if (types.includes('CNAME') && types.every((each) => ['A', 'AAAA', 'CNAME'].includes(each))) {
        refuse(400, 81053, 'An A, AAAA, or CNAME record with that host already exists.');
      }
    }
    return record;
  }
}
