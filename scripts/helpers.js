import { readFileSync } from 'node:fs';

const PARTS = ['base', 'files', 'systemd', 'apt'];

const HEADER = `# All of shared/system in one file, made by "npm run generate". Add \`include: [shared/debian.sh]\` to package.yaml, then
#   . ./shared/debian.sh
# The helpers rely on \`set -e\`, so do not call one that changes something as the condition of an \`if\`.
`;

/** A package may include shared/debian.sh alone, so it cannot load the others. */
export function helperFiles() {
  const parts = PARTS.map((name) => readFileSync(`shared/system/${name}.sh`, 'utf8'));
  return [['shared/debian.sh', [HEADER, ...parts].join('\n')]];
}
