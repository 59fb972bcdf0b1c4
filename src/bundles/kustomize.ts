import { hasCode, toProvisioningError, type Position } from '../base/errors/error.js';
import type { Tree } from '../config/yaml/tree.js';
import { printedObjects } from './kubernetes/read-objects.js';
import { NO_NETWORK, runProgram } from './programs.js';

/** The objects of a kustomization. It may fetch nothing, since what a URL leads to is not pinned. */
export async function kustomize(folder: string, position: Position | undefined): Promise<Tree[]> {
  const purpose = `build the kustomization in ${folder}`;
  try {
    const text = await runProgram({
      program: 'kubectl',
      args: ['kustomize', folder],
      purpose,
      position,
      env: NO_NETWORK,
    });
    return printedObjects('kubectl kustomize', text, position);
  } catch (caught) {
    const error = toProvisioningError(caught);
    const isRemote =
      hasCode(error, 'render_failed') && /proxyconnect|transport '\w+' not allowed/.test(String(error.details));
    if (!isRemote) throw error;
    throw error.with({ hint: 'It may not use a URL. Copy that into the infra, as "kustomize localize" does.' });
  }
}
