import type { BundleDefinition } from './definition.js';
import type { Rendering } from './render.js';

export interface RenderOptions {
  inputs?: Record<string, unknown>;
  /** Where relative paths start, and where `bundles/NAME.yaml` is looked for. Default: the working folder. */
  folder?: string;
  /** Bundles to nest, by name. They win over files. */
  bundles?: Record<string, BundleDefinition>;
  /** What `secrets.…` references read. Without it, neither they nor secret inputs are rendered. */
  secrets?: Record<string, unknown>;
}

/** Checks and renders a bundle, given by name or as a value. Mistakes come as one `Refusal` that lists them all. */
export async function renderBundle(bundle: string | BundleDefinition, options: RenderOptions = {}): Promise<Rendering> {
  // The schemas load late, so that a provider that imports this package does not pay for them.
  const { renderDefinition } = await import('./library.js');
  return renderDefinition(bundle, options);
}
