// Escape sequences are removed whole, so that coloured output reads well. Other control characters are escaped.
// eslint-disable-next-line no-control-regex
const SEQUENCES = /\x1b\[[0-9;?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)/g;
// eslint-disable-next-line no-control-regex
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

/** Text that cannot steer a terminal, nor give a command to GitHub Actions, Azure Pipelines or TeamCity. Newlines stay. */
export function printable(text: string): string {
  return text
    .replace(SEQUENCES, '')
    .replaceAll('\r\n', '\n')
    .replace(CONTROLS, (character) => {
      const code = character.charCodeAt(0);
      return code > 0xff ? `\\u${code.toString(16)}` : `\\x${code.toString(16).padStart(2, '0')}`;
    })
    .replace(/##(?=(vso|teamcity)?\[)/g, '# #')
    .replace(/^([^\S\n]*):(?=:[\w-]+(::| .*::))/gm, '$1\\:');
}

export const oneLine = (text: string): string => printable(text).replaceAll('\n', '\\n');
