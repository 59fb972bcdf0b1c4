// Fills the manual's passages on retries with the figures that the code uses.
import { readFileSync } from 'node:fs';
import { importSource } from './import-source.js';
import { code, table } from './markdown.js';

const MARKED_PASSAGE = /(<!-- "npm run generate" writes these figures\. -->\n)[^]*?(\n<!-- End of the figures\. -->)/;

/** File name → content. */
export async function retryFiles() {
  const { formatAge } = await importSource('src/base/text/duration.ts');
  const passages = {
    'docs/concepts/providers.md': await cloudPassage(formatAge),
    'docs/guides/backups.md': backupPassage(formatAge),
    'docs/library/https.md': certificatePassage(formatAge),
  };
  return Object.entries(passages).map(([path, passage]) => {
    const page = readFileSync(path, 'utf8');
    if (!MARKED_PASSAGE.test(page)) throw new Error(`${path} has lost the marks around its figures`);
    return [path, page.replace(MARKED_PASSAGE, (_, start, end) => `${start}\n${passage}\n${end}`)];
  });
}

async function cloudPassage(formatAge) {
  const { backoffMs } = await importSource('src/base/retry.ts');
  const { FAILURES } = await importSource('src/providers/cloud/api-error.ts');
  const { LONGEST_SHUTDOWN_MS } = await importSource('src/providers/cloud/job.ts');
  const { attemptsFor, RETRY_PAUSES } = await importSource('src/providers/cloud/waiter.ts');
  const row = (reply, ...failures) => [
    reply,
    [...new Set(failures.map(attemptsFor))].join(', '),
    failures.map((failure) => code(FAILURES[failure].code)).join(', '),
  ];
  const rows = [
    row('Rate limit', 'throttled'),
    row('Locked, in use, in conflict', 'busy'),
    row('Server error, or no reply', 'unsure'),
    row('Maintenance at cloudscale.ch (503)', 'maintenance'),
    row('No connection', 'unreachable'),
    row('Quota, no capacity', 'quota', 'soldOut'),
    row('Bad credentials', 'denied'),
    row('Accepted, then failed', 'failed'),
    row('Any other refusal', 'refused', 'missing', 'exists'),
  ];
  let maintenanceMs = 0;
  for (let made = 1; made < attemptsFor('maintenance'); made++) maintenanceMs += backoffMs(made, RETRY_PAUSES);
  const { firstMs, longestMs } = RETRY_PAUSES;
  return [
    '<!-- prettier-ignore -->',
    table(['Reply', 'Attempts', 'Error code'], rows),
    '',
    `The pause between attempts doubles from ${firstMs / 1000} s to ${longestMs / 1000} s, on top of any \`Retry-After\`. Jitter shortens each pause.`,
    `During maintenance, the pauses add up to about ${formatAge(maintenanceMs)} at most.`,
    '',
    `The tool powers off a server that ignores a shutdown after ${formatAge(LONGEST_SHUTDOWN_MS)}, or after half of \`running_timeout\` if that is less.`,
  ].join('\n');
}

function backupPassage(formatAge) {
  const [gap, pause] = numbersIn('clusters/backups/default/lib/agent.sh', /gaps\)" -ge (\d+) \]; then\s+sleep (\d+)/);
  return `If the scheduled runs are ${formatAge(gap * 1000)} or more apart, a failed save is retried once after ${formatAge(pause * 1000)}.`;
}

function certificatePassage(formatAge) {
  const [first, longest] = numbersIn('shared/https/renew.sh', /2 \* minutes : (\d+) .*minutes < (\d+)/);
  const [unreached] = numbersIn('shared/https/renew.sh', /has_lasted (\d+) unreach/);
  return [
    `If the server cannot connect to an address at all, it asks the authority anyway, every ${formatAge(unreached * 60_000)}.`,
    `After a refusal, a server waits ${formatAge(first * 60_000)}, and doubles the wait each time, up to ${formatAge(longest * 60_000)}.`,
  ].join('\n');
}

/** Reads figures from a shell script, which cannot be imported. */
function numbersIn(path, pattern) {
  const match = pattern.exec(readFileSync(path, 'utf8'));
  if (!match) throw new Error(`${path} no longer matches ${pattern}`);
  return match.slice(1).map(Number);
}
