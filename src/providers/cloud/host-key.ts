// Makes a new server's host key known before the first connection. src/servers/guest.ts replaces that key afterwards.
import type { Operator } from '../../base/operator.js';
import { fingerprintOfKey } from '../../base/text/ssh-wire.js';
import { generateKeyPair } from '../key-pair.js';
import type { Cloud, CloudSpec } from './cloud.js';
import { parsePublicKey } from './public-keys.js';
import { isForCloudInit, settingsIn, withCloudConfig } from './user-data.js';

const SETS_HOST_KEYS = /(^|[{,])\s*"?ssh_keys"?\s*:/m;
const PUBLIC_HALF = /\b(?:ed25519|ecdsa|rsa)_public["']?\s*:[\s"'|>-]*(\S+ [A-Za-z0-9+/=]+)/;

/** Adds a host key to the user data, and its fingerprint to the marks. Where that cannot work, it warns instead. */
export async function withHostKey(spec: CloudSpec, cloud: Cloud, operator: Operator): Promise<CloudSpec> {
  if (!spec.needsHostKey || cloud.tellsHostKeys) return spec;
  const userData = spec.user_data ?? '';
  const withoutKey = (reason: string): CloudSpec => {
    operator.warn(`The host key of ${spec.hostname} is not known before the first connection, since ${reason}`);
    return spec;
  };

  // Keys that the user sends stay as they are, since other programs may rely on them.
  const settings = settingsIn(userData);
  if (SETS_HOST_KEYS.test(settings)) {
    const own = parsePublicKey(PUBLIC_HALF.exec(settings)?.[1] ?? '');
    if (!own) return withoutKey('its user_data sets ssh_keys with no public half');
    return { ...spec, marks: { ...spec.marks, hostKey: fingerprintOfKey(own) } };
  }
  if (!isForCloudInit(userData)) return withoutKey('its user_data is not for cloud-init');

  const pair = generateKeyPair();
  operator.mask(pair.private);
  const order = {
    ...spec,
    user_data: withCloudConfig(userData, { ssh_keys: { ed25519_private: pair.private, ed25519_public: pair.public } }),
    marks: { ...spec.marks, firstHostKey: fingerprintOfKey(parsePublicKey(pair.public)!) },
  };
  const objection = await cloud.whyNoHostKey?.(order);
  return objection ? withoutKey(objection) : order;
}
