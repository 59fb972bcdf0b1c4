import { ElasticLoadBalancingV2 } from '@aws-sdk/client-elastic-load-balancing-v2';
import { AwsSimulator, error, xml } from './aws.js';

const VERSION = '2015-12-01';

export const queryError = (status, code) =>
  xml(
    status,
    `<ErrorResponse><Error><Type>Sender</Type><Code>${code}</Code><Message>It cannot be done.</Message></Error></ErrorResponse>`,
  );
export const isForBalancers = ({ body }) => body.Version === VERSION;

const isRead = ({ Action }) => Action.startsWith('Describe');
const tagsOf = (labels) => Object.entries(labels).map(([Key, Value]) => ({ Key, Value }));
const valuesOf = (body, prefix) => Object.keys(body).flatMap((key) => (key.startsWith(prefix) ? body[key] : []));

/** What each write can change, as the names of the reads. Any other write can change everything. */
const CHANGES = [
  [/^(Authorize|Revoke|Create|Delete)SecurityGroup/, /SecurityGroups/],
  [/^(Create|Delete)LoadBalancer$/, /LoadBalancers|Listener|Tags|TargetGroups/],
  [/^Set(Subnets|SecurityGroups)$/, /LoadBalancers/],
  [/^ModifyListenerAttributes$/, /ListenerAttributes/],
  [/Listener$/, /Listener/],
  [/^ModifyTargetGroupAttributes$/, /TargetGroupAttributes/],
  [/^(Create|Modify)TargetGroup$/, /TargetGroups/],
  [/^DeleteTargetGroup$/, /Target|Tags/],
  [/Targets$/, /TargetHealth/],
  [/^(Add|Remove)Tags$/, /Tags/],
];

/**
 * EC2 with Elastic Load Balancing. In front of moto are what it lacks: unique names, the minutes that a balancer takes
 * to come and its interfaces to go, draining targets, short pages, and a status range that can be changed.
 */
export class AwsBalancerSimulator extends AwsSimulator {
  /** Name → the time at which it is set up, and its security groups and subnets. */
  made = new Map();
  /** The security groups and subnets of deleted balancers, each with the time at which it is free. */
  lingering = new Map();
  /** The ARN of a target group → the ids that drain. */
  draining = new Map();
  matchers = new Map();
  setUpMs = 500;
  lingersMs = 100;
  failsNextBalancer = false;
  reads = new Map();

  /** moto is slow, so it answers each read once until a write can have changed the answer. */
  call = async (body) => {
    const query = new URLSearchParams({ Version: '2016-11-15', ...body }).toString();
    const send = () => this.account.send(body.Version === VERSION ? 'elasticloadbalancing' : 'ec2', { body: query });
    if (!isRead(body)) {
      const [, stale = /./] = CHANGES.find(([write]) => write.test(body.Action)) ?? [];
      for (const [key, { action }] of this.reads) if (stale.test(action)) this.reads.delete(key);
      return send();
    }
    if (!this.reads.has(query)) this.reads.set(query, { action: body.Action, reply: await send() });
    return this.reads.get(query).reply;
  };

  /** Past the faults. */
  elb = new ElasticLoadBalancingV2({
    region: 'eu-west-1',
    endpoint: 'http://127.0.0.1',
    credentials: { accessKeyId: 'dummy', secretAccessKey: 'dummy' },
    requestHandler: {
      handle: async (request) => {
        const body = Object.fromEntries(new URLSearchParams(request.body));
        const reply = await this.inTurn(() => this.answer({ token: 'token', body }));
        return { response: { statusCode: reply.status, headers: reply.headers, body: Buffer.from(reply.body) } };
      },
    },
  });

  /** The two APIs write their errors differently. */
  constructor(clock) {
    super(clock);
    const faults = new Map([
      [this.throttled, queryError(400, 'Throttling')],
      [this.outage, queryError(500, 'InternalFailure')],
    ]);
    let intercept;
    const translated = async (request) => {
      const fault = await intercept?.(request);
      return (isForBalancers(request) && faults.get(fault)) || fault;
    };
    Object.defineProperty(this, 'intercept', { get: () => translated, set: (value) => (intercept = value) });
  }

  async balancers() {
    const { LoadBalancers = [] } = await this.elb.describeLoadBalancers();
    const each = LoadBalancers.map(async ({ LoadBalancerArn: id, LoadBalancerName: name, ...rest }) => {
      const { TagDescriptions } = await this.elb.describeTags({ ResourceArns: [id] });
      const { Listeners = [] } = await this.elb.describeListeners({ LoadBalancerArn: id });
      return { id, name, ...rest, State: undefined, Tags: TagDescriptions[0].Tags, Listeners };
    });
    return Promise.all(each);
  }

  async targetGroups() {
    const groups = [];
    let Marker;
    do {
      const page = await this.elb.describeTargetGroups({ Marker });
      groups.push(...(page.TargetGroups ?? []));
      Marker = page.NextMarker;
    } while (Marker);
    return groups;
  }

  async leftovers() {
    const groups = (await this.targetGroups()).map(() => 'target group');
    return [...(await super.leftovers()), ...[...this.made].map(() => 'balancer'), ...groups];
  }

  async addBalancer(Name, labels = {}) {
    const { SubnetId, VpcId } = (await this.ec2.describeSubnets()).Subnets.find(({ DefaultForAz }) => DefaultForAz);
    const Tags = tagsOf({ Name, ...labels });
    const TagSpecifications = [{ ResourceType: 'security-group', Tags }];
    const group = { VpcId, GroupName: Name, Description: Name, TagSpecifications };
    const { GroupId } = await this.ec2.createSecurityGroup(group);
    await this.elb.createLoadBalancer({ Name, Type: 'network', Subnets: [SubnetId], SecurityGroups: [GroupId], Tags });
  }

  isHeld = (id) => this.lingering.get(id) > this.now() || [...this.made.values()].some(({ uses }) => uses.includes(id));

  rules = {
    ...this.rules,
    ...Object.fromEntries(
      ['DeleteSubnet', 'DeleteSecurityGroup'].map((action) => {
        const rule = this.rules[action];
        const isHeld = (body) => this.isHeld(body.SubnetId ?? body.GroupId);
        return [action, (body) => (isHeld(body) ? error(400, 'DependencyViolation') : rule(body))];
      }),
    ),
    DescribeNetworkInterfaces: (body) => {
      const item = this.isHeld(body['Filter.1.Value.1']) ? '<item><status>in-use</status></item>' : '';
      return xml(200, `<Response><networkInterfaceSet>${item}</networkInterfaceSet></Response>`);
    },
    CreateLoadBalancer: async (body) => {
      if (!/^(?!internal-|-)[a-z\d-]{1,32}(?<!-)$/i.test(body.Name)) return queryError(400, 'ValidationError');
      if (this.made.has(body.Name)) return queryError(400, 'DuplicateLoadBalancerName');
      const uses = [...valuesOf(body, 'Subnets.'), ...valuesOf(body, 'SecurityGroups.')];
      const reply = await this.call(body);
      const state = this.failsNextBalancer ? 'failed' : 'active';
      if (reply.status === 200) this.made.set(body.Name, { upAt: this.now() + this.setUpMs, uses, state });
      this.failsNextBalancer = false;
      return reply;
    },
    DescribeLoadBalancers: async (body) => {
      const reply = await this.call(body);
      const names = reply.body.matchAll(/<LoadBalancerName>(.*?)</g);
      const next = () => {
        const { upAt, state } = this.made.get(names.next().value[1]);
        return `<State><Code>${upAt > this.now() ? 'provisioning' : state}<`;
      };
      return { ...reply, body: reply.body.replace(/<State>\s*<Code>.*?</g, next) };
    },
    DeleteLoadBalancer: async (body) => {
      const name = body.LoadBalancerArn.split('/').at(-2);
      for (const id of this.made.get(name)?.uses ?? []) this.lingering.set(id, this.now() + this.lingersMs);
      this.made.delete(name);
      return this.call(body);
    },
    DescribeTargetGroups: (body) =>
      this.call({ ...body, PageSize: Math.min(this.pageSize, 400) }).then(this.withMatchers),
    CreateListener: async ({ LoadBalancerArn, Port }) => {
      const { body } = await this.call({ Action: 'DescribeListeners', Version: VERSION, LoadBalancerArn });
      return body.includes(`<Port>${Port}<`) ? queryError(400, 'DuplicateListener') : undefined;
    },
    ModifyTargetGroup: (body) => {
      if (body['Matcher.HttpCode']) this.matchers.set(body.TargetGroupArn, body['Matcher.HttpCode']);
    },
    RegisterTargets: (body) => {
      for (const id of valuesOf(body, 'Targets.')) this.draining.get(body.TargetGroupArn)?.delete(id);
    },
    DeregisterTargets: (body) => {
      const ids = valuesOf(body, 'Targets.').filter((value) => value.startsWith('i-'));
      this.draining.set(body.TargetGroupArn, new Set([...(this.draining.get(body.TargetGroupArn) ?? []), ...ids]));
    },
    DescribeTargetHealth: async (body) => {
      const reply = await this.call(body);
      const members = [...(this.draining.get(body.TargetGroupArn) ?? [])].map(
        (id) => `<member><Target><Id>${id}</Id></Target><TargetHealth><State>draining</State></TargetHealth></member>`,
      );
      const whole = reply.body.replace(/<(TargetHealthDescriptions) ?\/>/, '<$1></$1>');
      return { ...reply, body: whole.replace('<TargetHealthDescriptions>', `$&${members.join('')}`) };
    },
  };

  withMatchers = (reply) => {
    const set = (member) => {
      const codes = this.matchers.get(/<TargetGroupArn>(.*?)</.exec(member)?.[1]);
      if (!codes) return member;
      const matcher = `<Matcher><HttpCode>${codes}</HttpCode></Matcher>`;
      return member.replace(/<Matcher>.*?<\/Matcher>/s, '').replace('</TargetGroupArn>', `$&${matcher}`);
    };
    return {
      ...reply,
      body: reply.body
        .split(/(?=<TargetGroupArn>)/)
        .map(set)
        .join(''),
    };
  };

  /** The parts of the only balancer. `web` and `listener` are those of port 8080. */
  async front() {
    const [{ id, SecurityGroups, Listeners, VpcId }] = await this.balancers();
    const listener = Listeners.find(({ Port }) => Port === 8080);
    const { TargetGroupArn } = listener.DefaultActions[0];
    const other = Listeners.find((each) => each !== listener).DefaultActions;
    return { id, VpcId, GroupId: SecurityGroups[0], ListenerArn: listener.ListenerArn, TargetGroupArn, other };
  }

  static balancerEdits = Object.fromEntries(
    Object.entries({
      "it keeps the client's address": ({ elb }, { TargetGroupArn }) =>
        elb.modifyTargetGroupAttributes({
          TargetGroupArn,
          Attributes: tagsOf({ 'preserve_client_ip.enabled': 'true' }),
        }),
      'a check is slower': ({ elb }, { TargetGroupArn }) =>
        elb.modifyTargetGroup({ TargetGroupArn, HealthCheckIntervalSeconds: 30 }),
      'a check takes errors': ({ elb }, { TargetGroupArn }) =>
        elb.modifyTargetGroup({ TargetGroupArn, Matcher: { HttpCode: '200-599' } }),
      'its idle time is shorter': ({ elb }, { ListenerArn }) =>
        elb.modifyListenerAttributes({ ListenerArn, Attributes: tagsOf({ 'tcp.idle_timeout.seconds': '60' }) }),
      'a listener is deleted': ({ elb }, { ListenerArn }) => elb.deleteListener({ ListenerArn }),
      'a listener leads elsewhere': ({ elb }, { ListenerArn, other }) =>
        elb.modifyListener({ ListenerArn, DefaultActions: other }),
      'a listener is added': ({ elb }, { id, other }) =>
        elb.createListener({ LoadBalancerArn: id, Port: 22, Protocol: 'TCP', DefaultActions: other }),
      'one service loses a target': async (sim, { TargetGroupArn }) =>
        sim.elb.deregisterTargets({ TargetGroupArn, Targets: [{ Id: (await sim.servers())[0].id }] }),
      'a port is closed': ({ ec2 }, { GroupId }) =>
        ec2.revokeSecurityGroupIngress({
          GroupId,
          IpPermissions: [{ IpProtocol: 'tcp', FromPort: 8080, ToPort: 8080, IpRanges: [{ CidrIp: '0.0.0.0/0' }] }],
        }),
      'its way out is closed': ({ ec2 }, { GroupId }) =>
        ec2.revokeSecurityGroupEgress({
          GroupId,
          IpPermissions: [{ IpProtocol: '-1', IpRanges: [{ CidrIp: '0.0.0.0/0' }] }],
        }),
      'its security group is taken off': async (sim, { id }) => {
        const { SecurityGroups } = await sim.ec2.describeSecurityGroups();
        const { GroupId } = SecurityGroups.find(({ GroupName }) => GroupName === 'default');
        await sim.elb.setSecurityGroups({ LoadBalancerArn: id, SecurityGroups: [GroupId] });
      },
    }).map(([title, edit]) => [title, async (sim) => edit(sim, await sim.front())]),
  );
}
