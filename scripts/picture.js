// Draws docs/run.svg from a real run in a real terminal. It needs tmux, and a build.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const COLUMNS = 100;
const [CELL_WIDTH, CELL_HEIGHT, MARGIN] = [8.43, 19, 16];
const STYLES = {
  1: 'font-weight="bold"',
  2: 'opacity=".6"',
  31: 'fill="#ff7b72"',
  32: 'fill="#56d364"',
  33: 'fill="#e3b341"',
};
const COMMANDS = [
  'provisioning server create',
  'provisioning cluster install --mode library-server',
  "sed -i 's/greeting: Hello/greeting: Welcome/' settings.yaml",
  'provisioning plan',
];

const folder = mkdtempSync(join(tmpdir(), 'provisioning-picture-'));
const tmux = (...args) => execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', `${folder}/tmux`, ...args]).toString();
const script = [
  `unset CI NO_COLOR; provisioning() { '${process.execPath}' '${resolve('bin/provisioning.js')}' "$@"; }`,
  'provisioning init shop >/dev/null && cd shop',
  ...COMMANDS.map((command) => `printf '\\n\\033[1m$ %s\\033[22m\\n' "${command}"; ${command}`),
  'provisioning destroy --yes >/dev/null 2>&1; echo END; read _',
];
tmux('new-session', '-d', '-x', String(COLUMNS), '-y', '60', '-c', folder, 'sh', '-c', script.join('\n'));
let screen = '';
for (; !screen.includes('END'); await sleep(200)) screen = tmux('capture-pane', '-p', '-e');
tmux('kill-server');
rmSync(folder, { recursive: true, force: true });

const lines = screen.split('END')[0].trim().split('\n');
const [width, height] = [Math.ceil(COLUMNS * CELL_WIDTH) + 2 * MARGIN, lines.length * CELL_HEIGHT + 2 * MARGIN];
// tmux names a style only where it changes, also across lines.
let codes = [];
const svg = [
  `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="monospace" font-size="14">`,
  '<rect width="100%" height="100%" rx="8" fill="#0d1117"/>',
  ...lines.map(
    (line, row) =>
      `<text x="${MARGIN}" y="${MARGIN + 14 + row * CELL_HEIGHT}" fill="#e6edf3" xml:space="preserve">${spansOf(line)}</text>`,
  ),
  '</svg>\n',
];
writeFileSync('docs/run.svg', svg.join('\n'));

function spansOf(line) {
  const styled = `49m${line.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}`.split('\x1b[');
  const spans = styled.map((part) => {
    const [, numbers, text] = /^([\d;]*)m(.*)$/.exec(part);
    for (const code of numbers.split(';'))
      codes = code in STYLES ? [...new Set([...codes, code])] : code === '49' ? codes : [];
    return text && `<tspan ${codes.map((code) => STYLES[code]).join(' ')}>${text}</tspan>`;
  });
  return spans.join('');
}
