/** What each pool's first server is made from, and the labels that pin its class. */
export function summaryOf(infra) {
  const firsts = [...infra.servers.values()].filter(({ hostname }) => hostname.endsWith('-1'));
  return firsts.map((server) => {
    const { zone, plan, image, root_size_gb, firewall, taskservs } = server.settings;
    const { origin, immutable } = infra.topologies.marksOf(server);
    return [zone, plan, image, root_size_gb, firewall, taskservs, origin, immutable].filter(Boolean).join(' ');
  });
}

/** By class and provider: what `summaryOf` gives with the first release. */
export const RELEASED = [
  ['quick-start', 'aws', ['eu-west-1a t3.medium debian-12 50 1.UirQovGhdhlgzZEF0f.quick-start_1.0.0 1.yMqTJCKb3Hswbf']],
  ['quick-start', 'cloudscale', ['lpg1 flex-8-4 debian-12 50 1.UirQovGhdhlgzZEF0f.quick-start_1.0.0 1.yMqTJCKb3HIlIl']],
  ['quick-start', 'hetzner', ['fsn1 cx33 debian-12 1.UirQovGhdhlgzZEF0f.quick-start_1.0.0 1.yMqTJCKb3Hunlr']],
  ['quick-start', 'upcloud', ['de-fra1 2xCPU-4GB debian-12 1.UirQovGhdhlgzZEF0f.quick-start_1.0.0 1.yMqTJCKb3H2gAv']],
  ['etcd', 'aws', ['eu-west-1a t3.small debian-12 20 1.gZrlRA7BlkiwtkK3xq.etcd_1.0.0 1.yMqTJCKb3Hswbf']],
  ['etcd', 'cloudscale', ['lpg1 flex-4-2 debian-12 20 1.gZrlRA7BlkiwtkK3xq.etcd_1.0.0 1.yMqTJCKb3HIlIl']],
  ['etcd', 'hetzner', ['fsn1 cx23 debian-12 1.gZrlRA7BlkiwtkK3xq.etcd_1.0.0 1.yMqTJCKb3Hunlr']],
  ['etcd', 'upcloud', ['de-fra1 2xCPU-4GB debian-12 1.gZrlRA7BlkiwtkK3xq.etcd_1.0.0 1.yMqTJCKb3H2gAv']],
  [
    'web',
    'aws',
    [
      'eu-west-1a t3.small debian-12 20 1.1OHG0T3AmIv5I3CLW3.web_1.0.0 1.yMqTJCKb3Hswbf',
      'eu-west-1a t3.small debian-12 20 1.ojAk9T3AmIv5ILdZl7.web_1.0.0 1.yMqTJCKb3Hswbf',
    ],
  ],
  [
    'web',
    'cloudscale',
    [
      'lpg1 flex-4-2 debian-12 20 1.1OHG0T3AmIv5I3CLW3.web_1.0.0 1.yMqTJCKb3HIlIl',
      'lpg1 flex-4-2 debian-12 20 1.ojAk9T3AmIv5ILdZl7.web_1.0.0 1.yMqTJCKb3HIlIl',
    ],
  ],
  [
    'web',
    'hetzner',
    [
      'fsn1 cx23 debian-12 1.1OHG0T3AmIv5I3CLW3.web_1.0.0 1.yMqTJCKb3Hunlr',
      'fsn1 cx23 debian-12 1.ojAk9T3AmIv5ILdZl7.web_1.0.0 1.yMqTJCKb3Hunlr',
    ],
  ],
  [
    'web',
    'upcloud',
    [
      'de-fra1 1xCPU-1GB debian-12 1.1OHG0T3AmIv5I3CLW3.web_1.0.0 1.yMqTJCKb3H2gAv',
      'de-fra1 1xCPU-1GB debian-12 1.ojAk9T3AmIv5ILdZl7.web_1.0.0 1.yMqTJCKb3H2gAv',
    ],
  ],
];
