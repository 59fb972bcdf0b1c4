// How a template's tags and white space are read: by its dialect, and by a first line that starts with #jinja2:.
import { ProvisioningError } from '../../base/errors/error.js';
import { suggest } from '../../base/errors/suggest.js';
import type { Source } from '../../config/yaml/source.js';

/** `sorted` is the default dialect of the first release: it sorts maps, prints `none`, and reads no #jinja2: line. */
export type Dialect = 'default' | 'ansible' | 'sorted';

const DEFAULTS = {
  variable_start_string: '{{',
  variable_end_string: '}}',
  block_start_string: '{%',
  block_end_string: '%}',
  comment_start_string: '{#',
  comment_end_string: '#}',
  trim_blocks: false,
  lstrip_blocks: false,
  keep_trailing_newline: true,
  /** Empty leaves line ends as they are. */
  newline_sequence: '',
};

export type SyntaxOptions = typeof DEFAULTS & {
  dialect: Dialect;
  /** True where a backslash in `{{ '…' }}` is only itself, as in the value of an Ansible variable. */
  hasRawStrings?: boolean;
};

const ANSIBLE = { ...DEFAULTS, trim_blocks: true, keep_trailing_newline: false, newline_sequence: '\n' };
const HEADER = /^#jinja2:(.*)(\r?\n|$)/;
const LINE_ENDS: Record<string, string> = { '\\n': '\n', '\\r': '\r', '\\r\\n': '\r\n' };

export const optionsOf = (dialect: Dialect): SyntaxOptions => ({
  ...(dialect === 'ansible' ? ANSIBLE : DEFAULTS),
  dialect,
});

/** Applies the template's #jinja2: line, if it has one. `start` is where the rest begins. */
export function readHeader(source: Source, usual: SyntaxOptions): { options: SyntaxOptions; start: number } {
  // Ansible refuses this too, since it looks for the line's end before it converts CRs.
  if (usual.dialect === 'ansible' && /^#jinja2:.*\r(?!\n)/.test(source.text)) {
    throw new ProvisioningError('template_syntax', 'the #jinja2: line ends in a CR with no LF', {
      position: source.positionAt(0),
      hint: 'Save the file with LF or CRLF line ends.',
    });
  }
  const [line, settings] = (usual.dialect !== 'sorted' && HEADER.exec(source.text)) || [];
  if (line === undefined || settings === undefined) return { options: usual, start: 0 };
  const options = { ...usual };
  for (const setting of settings.split(',')) {
    const refusal = (message: string, hint?: string): Error =>
      new ProvisioningError('template_syntax', message, { position: source.positionAt(line.indexOf(setting)), hint });
    const [, key = setting.trim(), written = ''] = /^\s*(\w+)\s*:(.*)$/.exec(setting) ?? [];
    if (!Object.hasOwn(DEFAULTS, key))
      throw refusal(`#jinja2: does not support "${key}"`, suggest(key, Object.keys(DEFAULTS)));
    const value = valueOf(key as keyof typeof DEFAULTS, written.trim());
    if (value === undefined) {
      throw refusal(`#jinja2: cannot read the value of ${key}`, 'Write True or False with no quotes, and a text with.');
    }
    Object.assign(options, { [key]: value });
  }
  return { options, start: line.length };
}

function valueOf(key: keyof typeof DEFAULTS, written: string): string | boolean | undefined {
  const text = /^(["'])(.+)\1$/.exec(written)?.[2];
  if (key === 'newline_sequence') return LINE_ENDS[text ?? ''];
  if (typeof DEFAULTS[key] === 'string') return text;
  // Refuse "False" in quotes, which older versions of Ansible read as true.
  if (/^false$/i.test(written)) return false;
  return /^true$/i.test(text ?? written) || undefined;
}
