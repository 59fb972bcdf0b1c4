import { execa } from 'execa';
import { onTestFinished } from 'vitest';
import { waitUntil } from './infra.js';

/** Runs a line of shell in the infra's folder, in a real terminal of 80 × 24. */
export async function openTerminal(infra, line) {
  const tmux = (...args) => execa('tmux', ['-u', '-f', '/dev/null', '-S', `${infra.home}/tmux`, ...args]);
  await tmux('new-session', '-d', '-x', '80', '-y', '24', '-c', infra.folder, 'sh', '-c', line);
  onTestFinished(() => tmux('kill-server').catch(() => undefined));
  const screen = async (...flags) => (await tmux('capture-pane', '-p', '-J', '-S', '-', ...flags)).stdout.trim();
  return {
    screen,
    press: (...keys) => tmux('send-keys', ...keys),
    type: (text) => tmux('send-keys', text, 'Enter'),
    shows: (text) => waitUntil(async () => (await screen()).includes(text)),
  };
}
