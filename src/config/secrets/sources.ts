import type { Settings } from '../../../schemas/source/settings.js';
import { resolvePath } from '../../base/text/path.js';
import { findYaml } from '../yaml/file.js';

export interface SecretSources {
  /** Later ones win. */
  files: string[];
  commands?: Record<string, string[]>;
  /** Where the commands run. */
  folder?: string;
}

export function secretSourcesOf(folder: string, { secrets }: Pick<Settings, 'secrets'>): SecretSources {
  const usual = findYaml(resolvePath(folder, 'secrets.sops'));
  const named = (secrets?.files ?? []).map((file) => resolvePath(folder, file));
  const files = [...new Set([...(usual === undefined || named.includes(usual) ? [] : [usual]), ...named])];
  return { files, commands: secrets?.commands, folder };
}
