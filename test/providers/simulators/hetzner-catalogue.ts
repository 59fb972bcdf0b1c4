const CREATED = '2025-01-01T00:00:00+00:00';

export const locations = [
  ['fsn1', 'eu-central'],
  ['nbg1', 'eu-central'],
  ['ash', 'us-east'],
  ['hel1', 'eu-central'],
].map(([name, network_zone], index) => {
  return {
    id: index + 1,
    name,
    network_zone,
    description: name,
    country: 'DE',
    city: name,
    latitude: 50,
    longitude: 12,
  };
});

const amount = (net) => ({ net: net.toFixed(4), gross: (net * 1.19).toFixed(4) });
const price = (location, monthly) => ({
  location,
  price_hourly: amount(monthly / 625),
  price_monthly: amount(monthly),
});

export const serverTypes = [
  ['cx23', 'x86', 40, 3, ['fsn1', 'nbg1']],
  ['cx33', 'x86', 80, 5, ['fsn1', 'nbg1']],
  ['cpx11', 'x86', 20, 4, ['fsn1', 'ash']],
  ['cax11', 'arm', 40, 4, ['fsn1']],
  ['cpx22', 'x86', 80, 20, ['fsn1', 'nbg1', 'hel1']],
].map(([name, architecture, disk, monthly, places], index) => ({
  ...{
    id: index + 1,
    name,
    description: name,
    architecture,
    disk,
    cores: 2,
    memory: 4,
    cpu_type: 'shared',
    storage_type: 'local',
  },
  locations: locations
    .filter((each) => places.includes(each.name))
    .map(({ id, name }) => ({ id, name, deprecation: null, available: true, recommended: false })),
  prices: places.map((place) => ({ ...price(place, monthly), included_traffic: 0, price_per_tb_traffic: amount(1) })),
}));

export const balancerTypes = [
  ['lb21', 15, 75, 16.4],
  ['lb11', 5, 25, 5.39],
].map(([name, max_services, max_targets, monthly], index) => ({
  ...{ id: index + 1, name, description: name, deprecated: null, deprecation: null },
  ...{ max_services, max_targets, max_connections: 10_000, max_assigned_certificates: 10 },
  prices: locations.map((each) => ({
    ...price(each.name, monthly),
    included_traffic: 0,
    price_per_tb_traffic: amount(1),
  })),
}));

export const images = [
  ['debian-12', 'x86'],
  ['debian-12', 'arm'],
  ['ubuntu-24.04', 'x86'],
  ['debian-13', 'x86'],
].map(([name, architecture], index) => ({
  ...{ id: index + 1, name, architecture, description: name, type: 'system', status: 'available', created: CREATED },
  ...{ os_flavor: name.split('-')[0], os_version: name.split('-')[1], disk_size: 5, image_size: null, labels: {} },
  ...{ bound_to: null, created_from: null, deleted: null, protection: { delete: false } },
}));

export const pricing = {
  currency: 'EUR',
  vat_rate: '19.00',
  primary_ips: [{ type: 'ipv4', prices: locations.map(({ name }) => price(name, 0.5)) }],
  volume: { price_per_gb_month: amount(0.044) },
  image: { price_per_gb_month: amount(0.011) },
  floating_ip: { price_monthly: amount(3) },
  floating_ips: [],
  load_balancer_types: [],
  server_backup: { percentage: '20' },
  server_types: serverTypes.map(({ id, name, prices }) => ({ id, name, prices })),
};
