const KB = 1024;
const MB = 1024 * KB;

/** Far above real use, so that a runaway input gets a quick refusal. docs/limits.md lists them. */
export const LIMITS = {
  yamlFileBytes: 8 * MB,
  yamlDepth: 64,
  /** After aliases are expanded. */
  yamlValues: 2_000_000,
  servers: 20_000,
  /** With those of nested bundles and files. */
  bundleResources: 10_000,
  bundleDepth: 32,
  /** Its resources as written, and an input or a field each time that it is used. */
  bundleBytes: 32 * MB,
  /** With those of nested workflows. */
  workflowOperations: 2_000,
  packageFiles: 20_000,
  templateBytes: 8 * MB,
  /** Instructions of the template engine, per render. */
  templateWork: 20_000_000,
  renderedBytes: 32 * MB,
  /** Linux refuses to start a program with a longer variable in its environment. */
  variableBytes: 128 * KB - 256,
  outputBytes: 1 * MB,
  replyBytes: 64 * MB,
};

export const formatBytes = (bytes: number): string =>
  bytes >= MB ? `${Math.round(bytes / MB)} MB` : `${Math.round(bytes / KB)} KB`;
