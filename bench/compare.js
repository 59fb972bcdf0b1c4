// Runs the commands of a case with this checkout and with another one, in turns.
import { clusterOf, largeFileTo } from './cases.js';
import { command, provisioning } from './contenders.js';
import { DELAYED_PORT, DIRECT_PORT, ROUND_TRIP_MS } from './fleet.js';
import { race } from './measure.js';
import { changedUpload, watchingFleet } from './waits.js';

const FULL = { rounds: { short: 41, medium: 7, long: 3 }, validated: 5000, megabytes: 1024, servers: 1000 };
const QUICK = { rounds: { short: 15, medium: 3, long: 1 }, validated: 1000, megabytes: 64, servers: 200 };

function installs(label, { install, repeat }) {
  return { [`${label}, first install`]: install, [`${label}, nothing to change`]: repeat };
}

/** For each case: how long its runs take, and its commands by label. */
export const COMPARED = {
  startup: {
    length: 'short',
    commands: (fleet) => ({
      '`--help`': () => command(fleet, fleet.folder, ['--help']),
      '`validate` of 3 servers': clusterOf(fleet, 3),
    }),
  },
  validate: {
    length: 'medium',
    commands: (fleet, { validated }) => ({ [`\`validate\` of ${validated} servers`]: clusterOf(fleet, validated) }),
  },
  loopback: {
    length: 'medium',
    commands: (fleet) => installs('50 servers, loopback', provisioning(fleet, 50, DIRECT_PORT)),
  },
  latency: {
    length: 'medium',
    commands: (fleet) => installs(`5 servers, ${ROUND_TRIP_MS} ms`, provisioning(fleet, 5, DELAYED_PORT)),
  },
  file: {
    length: 'long',
    commands: (fleet, { megabytes }) => ({ [`${megabytes} MB to 3 servers`]: largeFileTo(fleet, megabytes).ours }),
  },
  verify: {
    length: 'medium',
    commands: async (fleet) => {
      const { verify, status } = await watchingFleet(fleet, 50);
      return { '50 servers, `--verify`': verify, '50 servers, `status`': status };
    },
  },
  upload: {
    length: 'medium',
    commands: async (fleet) => ({ 'One changed file of an upload': (await changedUpload(fleet)).ours }),
  },
  scale: {
    length: 'long',
    commands: (fleet, { servers }) => ({
      [`${servers} servers, first install`]: provisioning(fleet, servers, DIRECT_PORT).install,
    }),
  },
};

/** One row for each command of the case: its label, then time, processor time and memory. */
export async function compare(name, fleet, otherLauncher, { quick, rounds }) {
  const sizes = quick ? QUICK : FULL;
  const { length, commands } = COMPARED[name];
  const ours = await commands(fleet, sizes);
  const theirs = await commands({ ...fleet, launcher: otherLauncher }, sizes);
  const rows = [];
  for (const label of Object.keys(ours)) {
    const { here, there } = await race(rounds ?? sizes.rounds[length], { here: ours[label], there: theirs[label] });
    rows.push([
      label,
      cell(here.seconds * 1000, there.seconds * 1000, 'ms'),
      cell(here.cpuSeconds * 1000, there.cpuSeconds * 1000, 'ms'),
      cell(here.megabytes, there.megabytes, 'MB'),
    ]);
  }
  return rows;
}

function cell(here, there, unit) {
  return `${Math.round(here)} / ${Math.round(there)} ${unit} = ${(here / there).toFixed(2)}`;
}
