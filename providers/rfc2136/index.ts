import { dnsType } from '../../src/providers/dns-type.js';

export default dnsType(async (context) => new (await import('./zones.js')).UpdatedZones(context));
