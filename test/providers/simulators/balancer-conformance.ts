// The test data has nothing on load balancers at cloudscale.ch and UpCloud. These are the fields and types of the
// makers' Go clients (cloudscale-go-sdk cb9a0bc, upcloud-go-api f64673e), and the statuses that the latter recorded.
import { leaves, strangers, under } from './conformance.js';

const fields = (text) => under('', text).map((leaf) => leaf.slice(1));
const inside = (prefix, list) => list.map((leaf) => `${prefix}.${leaf}`);
const numbers = (text) => text.replace(/\S+/g, '$&:number');

const STUBS = 'uuid load_balancer.uuid pool.uuid';
const TIMEOUTS = numbers('timeout_client_data_ms timeout_member_connect_ms timeout_member_data_ms');
const LISTENER = `name protocol protocol_port:number allowed_cidrs[] ${TIMEOUTS}`;
const HTTP = 'http.expected_codes[] http.method http.url_path http.version http.host';
const MONITOR = `type ${numbers('delay_s timeout_s up_threshold down_threshold')} ${HTTP}`;
const POOL_MEMBER = 'name address enabled:boolean protocol_port:number monitor_port:number';

/** By path: the fields of a request, and those of a reply. */
const CLOUDSCALE = {
  '': [
    fields('name zone flavor vip_addresses[].subnet vip_addresses[].address'),
    [
      ...fields('uuid name status zone.slug flavor.slug'),
      ...under('vip_addresses[]', 'version:number address subnet.uuid'),
    ],
  ],
  '/pools': [
    fields('name load_balancer algorithm protocol'),
    fields('uuid name created_at load_balancer.uuid algorithm protocol'),
  ],
  '/pools/ID/members': [
    fields(`${POOL_MEMBER} subnet`),
    fields(`${POOL_MEMBER} ${STUBS} subnet.uuid subnet.cidr monitor_status`),
  ],
  '/listeners': [fields(`${LISTENER} pool`), fields(`${LISTENER} ${STUBS}`)],
  '/health-monitors': [fields(`${MONITOR} pool`), fields(`${MONITOR} ${STUBS}`)],
};

export function conformsToCloudscaleBalancers({ path, body }, reply) {
  const route = path.replace('/v1/load-balancers', '').replace(/[0-9a-f-]{36}/g, 'ID');
  const known = CLOUDSCALE[route.replace(/\/ID$/, '')];
  if (!known) return ['no such operation'];
  const shape = (items) => [items ?? []].flat().flatMap((item) => leaves({ ...item, tags: undefined }));
  return [
    ...strangers('request', shape(body), new Set(known[0])),
    ...(reply.status < 300 ? strangers('reply', shape(reply.body), new Set(known[1])) : []),
  ];
}

const MEMBER = fields(`name type ip enabled:boolean ${numbers('port weight max_sessions')}`);
const BACKEND = [
  ...fields('name'),
  ...under('properties', 'health_check_type health_check_url outbound_proxy_protocol sticky_session_cookie_name'),
  ...under('properties', numbers('health_check_interval health_check_fall health_check_rise')),
  ...under('properties', numbers('health_check_expected_status timeout_server timeout_tunnel')),
  ...under('properties', 'tls_enabled:boolean http2_enabled:boolean'),
];
const FRONTEND = [
  ...fields('name mode port:number default_backend networks[].name'),
  ...under('properties', 'timeout_client:number inbound_proxy_protocol:boolean http2_enabled:boolean'),
];
const WHOLE_BACKEND = [...BACKEND, ...inside('members[]', MEMBER)];
const WHOLE_FRONTEND = [...FRONTEND, ...fields('rules[].name tls_configs[].name')];
const CHANGEABLE = fields('name plan configured_status labels[].key labels[].value');
const NEW_BALANCER = [
  ...CHANGEABLE,
  ...fields('zone'),
  ...under('networks[]', 'name type family uuid'),
  ...inside('frontends[]', WHOLE_FRONTEND),
  ...inside('backends[]', WHOLE_BACKEND),
];
const BALANCER = [
  ...NEW_BALANCER,
  ...fields('uuid operational_state networks[].dns_name'),
  ...under('nodes[].networks[]', 'name type ip_addresses[].address'),
];

/** By operation: its status, the fields of a request, and those of a reply. */
const UPCLOUD = {
  'GET /plans': [200, [], fields('name per_server_max_sessions:number server_number:number')],
  'GET ': [200, [], BALANCER],
  'POST ': [201, NEW_BALANCER, BALANCER],
  'PATCH /ID': [200, CHANGEABLE, BALANCER],
  'DELETE /ID': [204],
  'POST /ID/backends': [201, WHOLE_BACKEND, WHOLE_BACKEND],
  'PATCH /ID/backends/NAME': [200, BACKEND, WHOLE_BACKEND],
  'DELETE /ID/backends/NAME': [204],
  'POST /ID/backends/NAME/members': [201, MEMBER, MEMBER],
  'PATCH /ID/backends/NAME/members/NAME': [200, MEMBER, MEMBER],
  'DELETE /ID/backends/NAME/members/NAME': [204],
  'POST /ID/frontends': [201, WHOLE_FRONTEND, WHOLE_FRONTEND],
  'PATCH /ID/frontends/NAME': [200, FRONTEND, WHOLE_FRONTEND],
  'DELETE /ID/frontends/NAME': [204],
  'DELETE /ID/frontends/NAME/rules/NAME': [204],
  'DELETE /ID/frontends/NAME/tls-configs/NAME': [204],
};

const upCloudOperation = (method, path) =>
  `${method} ${path.replace('/1.3/load-balancer', '')}`
    .replace(/[0-9a-f-]{36}/, 'ID')
    .replace(/\/(backends|frontends|members|rules|tls-configs)\/[^/]+/g, '/$1/NAME');

export function conformsToUpCloudBalancers({ method, path, body }, reply) {
  const [status, request, response] = UPCLOUD[upCloudOperation(method, path)] ?? [];
  if (!status) return ['no such operation'];
  const faults = strangers('request', leaves(body), new Set(request));
  if (reply.status >= 300) return faults;
  const found = [reply.body ?? []].flat().flatMap((item) => leaves(item));
  return [
    ...faults,
    ...strangers('reply', found, new Set(response)),
    ...(reply.status === status ? [] : [`the recorded status is ${status}`]),
  ];
}
