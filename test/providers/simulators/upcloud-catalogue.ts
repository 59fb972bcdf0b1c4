export const ZONES = ['fi-hel2', 'de-fra1'];

export const PLANS = [
  { name: '1xCPU-1GB', storage_size: 25, storage_tier: 'maxiops' },
  { name: '2xCPU-4GB', storage_size: 80, storage_tier: 'maxiops' },
];

export const TEMPLATES = [
  ['20070100', 'Debian GNU/Linux 12 (Bookworm)'],
  ['20080100', 'Debian GNU/Linux 13 (Trixie)'],
  ['30700200', 'Ubuntu Server 24.04 LTS (with NVIDIA drivers & CUDA)'],
  ['30240200', 'Ubuntu Server 24.04 LTS (Noble Numbat)'],
].map(([end, title]) => ({
  uuid: `01000000-0000-4000-8000-0000${end}`,
  title,
  size: 4,
  type: 'template',
  template_type: 'cloud-init',
  access: 'public',
}));

export const PRICES = {
  'server_plan_1xCPU-1GB': { amount: 1, price: 0.744 },
  storage_maxiops: { amount: 1, price: 0.031 },
};

export const UNSET_RULE = Object.fromEntries(
  [
    'family',
    'protocol',
    'icmp_type',
    'comment',
    'source_address_start',
    'source_address_end',
    'destination_port_start',
    'destination_port_end',
  ].map((key) => [key, '']),
);
