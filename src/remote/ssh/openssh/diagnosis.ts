import { ProvisioningError } from '../../../base/errors/error.js';
import { hostAndPort } from '../../../base/text/address.js';
import {
  describe,
  forwardFailed,
  loginRefused,
  noCommonAlgorithm,
  briefly,
  timedOut,
  closedBeforeGreeting,
  unreachable,
} from '../failures.js';
import { noKey, type Offer } from '../keys/keyring.js';
import type { ConnectAttempt } from '../transport.js';
import { sshMissing } from './program.js';

/** Turns the log of an ssh that failed into an error. */
export function diagnose({ route, bastion }: ConnectAttempt, log: string, offer?: Offer): ProvisioningError {
  const lines = log.split(/[\r\n]+/).filter((line) => line.trim() !== '' && !line.startsWith('Warning: Permanently'));
  const find = (pattern: RegExp): string | undefined => lines.findLast((line) => pattern.test(line));

  if (find(/exec: ssh: not found/)) return sshMissing();
  if (find(/terminating, \d+ bad configuration|^Bad owner or permissions|^command-line|exec: .*not found$/)) {
    return new ProvisioningError('ssh_config_invalid', `ssh cannot use its configuration for ${describe(route)}`, {
      details: lines.slice(-5).map(briefly),
      hint: `\`ssh ${route.alias}\` must work.`,
    });
  }
  if (route.bastion && bastion?.lastForwardFailure && find(/Session open refused by peer/)) {
    const reason = bastion.lastForwardFailure();
    return forwardFailed(route.bastion, hostAndPort(route.host, route.port), reason, isForbidden(reason));
  }
  const mismatch = find(/^Unable to negotiate/);
  if (mismatch) return noCommonAlgorithm(route, mismatch.replace(/^.*?: (?=no matching)/, ''));
  // With a ProxyCommand, the refusal may be that of another ssh.
  const denial = find(/Permission denied \(|Too many authentication failures/);
  if (offer && denial && !find(/^(kex|ssh)_exchange_identification/)) {
    if (offer.identities.length === 0) return noKey(route, offer);
    const tried = [...offer.certificateFiles, ...offer.identities.map(({ label }) => label)];
    return loginRefused(route, tried, [...offer.notes, ...lines.filter((line) => /signing failed/.test(line)), denial]);
  }
  if (find(/timed out/)) return timedOut(route);
  const reasons = lines.filter(
    (line) => !/^(kex|ssh)_exchange_identification|^Connection (closed|reset) by/.test(line),
  );
  if (reasons.length === 0 && find(/_exchange_identification/)) return closedBeforeGreeting(route);
  const reason = (reasons.length > 0 ? reasons : lines).slice(-2).join('; ');
  return unreachable(route, reason.replace(/^ssh: connect to host \S+ port \d+: /, '') || 'ssh ended without a word');
}

export const isForbidden = (reason: string): boolean => reason.startsWith('administratively prohibited');
