import { isIPv4, isIPv6 } from 'node:net';
import { refuse } from './hetzner-project.js';
import { remove } from './simulator.js';

const ZONE = 'example.com';
const NAME = /^(@|\*|(\*\.)?[a-z\d_-]+(\.[a-z\d_-]+)*)$/;
/** A quoted string of up to 255 bytes, each plain or escaped. */
const STRING = String.raw`"(?:[ !#-[\]-~]|\\\d{3}|\\\D){0,255}"`;
const HOST = String.raw`[\w.-]+`;

const matches = (source) => (value) => new RegExp(`^${source}$`).test(value);
const VALUES = {
  A: isIPv4,
  AAAA: isIPv6,
  CNAME: matches(HOST),
  MX: matches(String.raw`\d+ ${HOST}`),
  SRV: matches(String.raw`\d+ \d+ \d+ ${HOST}`),
  CAA: matches(String.raw`\d+ [a-z]+ ${STRING}`),
  TXT: matches(`${STRING}(?: ${STRING})*`),
};

/** The one DNS zone of a project. */
export class HetznerDns {
  zone = ZONE;
  details = {
    ...{ id: 1, name: ZONE, mode: 'primary', ttl: 3600, status: 'ok', registrar: 'other', record_count: 0 },
    ...{ created: '2025-01-01T00:00:00Z', labels: {}, protection: { delete: false } },
    authoritative_nameservers: { assigned: ['ns.example.net.'], delegated: [], delegation_last_check: null },
  };
  sets = [];

  constructor(sim) {
    this.sim = sim;
    this.write({ name: '@', type: 'SOA', values: ['ns.example.net. dns.example.net. 1 86400 10800 3600000 3600'] });
    this.write({ name: '@', type: 'NS', values: ['ns.example.net.'] });
  }

  get pageSize() {
    return this.sim.pageSize;
  }

  routes = {
    'GET /zones/:': (_, zone) => ({
      status: 200,
      body: { zone: zone === ZONE ? this.details : refuse(404, 'not_found') },
    }),
    'GET /zones/:/rrsets': ({ query }, zone) => this.sim.list('rrsets', query, this.setsOf(zone)),
    'POST /zones/:/rrsets': ({ body }, zone) => {
      const beside = this.setsOf(zone).filter(({ name }) => name === body.name);
      if (beside.some(({ type }) => type === body.type)) refuse(409, 'uniqueness_error');
      if (beside.some(({ type }) => type === 'CNAME' || body.type === 'CNAME')) refuse(422, 'invalid_input');
      if (!NAME.test(body.name) || body.name.endsWith(ZONE) || body.ttl < 60) refuse(422, 'invalid_input');
      this.sim.checkLabels(body.labels);
      const rrset = this.add({ ...body, records: this.checked(body.type, body.records) });
      return { status: 201, body: { rrset, action: this.sim.act('create_rrset', 3) } };
    },
    'GET /zones/:/rrsets/:/:': (_, ...key) => ({ status: 200, body: { rrset: this.find(...key) } }),
    'PUT /zones/:/rrsets/:/:': ({ body }, ...key) => {
      this.sim.checkLabels(body.labels);
      return { status: 200, body: { rrset: Object.assign(this.find(...key), body) } };
    },
    'DELETE /zones/:/rrsets/:/:': (_, ...key) => {
      remove(this.sets, this.unprotected(...key));
      return { status: 201, body: { action: this.sim.act('delete_rrset', 3) } };
    },
    'POST /zones/:/rrsets/:/:/actions/:': ({ body }, zone, name, type, command) => {
      const set = this.unprotected(zone, name, type);
      const changes = this.commands[command](set, body);
      Object.assign(set, changes, { records: this.checked(type, changes.records ?? set.records) });
      return { status: 201, body: { action: this.sim.act(command, 3) } };
    },
  };

  /** Each gives the fields that change. */
  commands = {
    change_ttl: (_, { ttl }) => (ttl < 60 ? refuse(422, 'invalid_input') : { ttl }),
    set_records: (_, { records }) => ({ records }),
    add_records: (set, { records }) => ({ records: [...set.records, ...records] }),
    remove_records: (set, { records }) => ({
      records: set.records.filter(({ value }) => !records.some((record) => record.value === value)),
    }),
  };

  /** As a person would. The values are as in a zone file. */
  write({ name, type, ttl = null, values, ...more }) {
    const set = this.sets.find(({ id }) => id === `${name}/${type}`) ?? this.add({ name, type });
    return Object.assign(set, { ttl, records: values.map((value) => ({ value })), ...more });
  }

  remove({ name, type }) {
    remove(this.sets, this.find(ZONE, name, type));
  }

  dump() {
    return structuredClone(this.sets);
  }

  add(fields) {
    const set = {
      id: `${fields.name}/${fields.type}`,
      zone: 1,
      ttl: null,
      labels: {},
      protection: { change: false },
      ...fields,
    };
    this.sets.push(set);
    return set;
  }

  /** In reverse, since Hetzner promises no order. */
  checked(type, records) {
    const values = records.map(({ value }) => value);
    if (new Set(values).size < values.length || !values.every(VALUES[type])) refuse(422, 'invalid_input');
    return records.toReversed();
  }

  setsOf(zone) {
    if (zone !== ZONE) refuse(404, 'not_found');
    return this.details.mode === 'primary' ? this.sets : refuse(422, 'incorrect_zone_mode');
  }

  find(zone, name, type) {
    return this.setsOf(zone).find(({ id }) => id === `${decodeURIComponent(name)}/${type}`) ?? refuse(404, 'not_found');
  }

  unprotected(...key) {
    const set = this.find(...key);
    return set.protection.change ? refuse(423, 'protected') : set;
  }
}
