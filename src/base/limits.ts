const KB = 1024;
const MB = 1024 * KB;
const GB = 1024 * MB;

/** Far above real use, so that a runaway input gets a quick refusal. `npm run generate` lists them in the manual. */
export const LIMITS = {
  yamlFileBytes: 8 * MB,
  /** Counts words, signs, spaces and line ends, since each costs the parser hundreds of bytes. */
  yamlTokens: 1_000_000,
  yamlDepth: 64,
  /** Values and references, after aliases are expanded. Also what references may copy into one value. */
  yamlValues: 1_000_000,
  yamlTextBytes: 64 * MB,
  /** Files reached through `extends`. One that is reached twice counts twice. */
  extendedFiles: 200,
  referencesInText: 40_000,
  /** For one render, or one check against patterns that a user wrote. */
  computeSeconds: 10,
  servers: 20_000,
  /** Includes the resources of nested bundles and files. */
  bundleResources: 10_000,
  bundleDepth: 32,
  /** Counts the resources as written, and each use of an input or a field. */
  bundleBytes: 32 * MB,
  /** Includes the operations of nested workflows. */
  workflowOperations: 2_000,
  packageFiles: 20_000,
  /** Files, folders and links in what one variable uploads. */
  uploadFiles: 200_000,
  templateBytes: 8 * MB,
  /** Words and signs inside a template's tags. */
  templateTokens: 500_000,
  /** Statements and expressions that one render evaluates. */
  templateWork: 20_000_000,
  templateMemoryBytes: 1 * GB,
  renderedBytes: 32 * MB,
  /** For all servers together. A result that repeats from one server to the next counts once. */
  allRenderedBytes: 1 * GB,
  /** Linux refuses to start a program with a longer variable in its environment. */
  variableBytes: 128 * KB - 256,
  outputBytes: 1 * MB,
  /** Files and folders that one install watches. */
  watchedPaths: 20_000,
  replyBytes: 64 * MB,
  mistakes: 1_000,
};

export function formatBytes(bytes: number): string {
  if (bytes >= GB) return `${Math.round(bytes / GB)} GB`;
  if (bytes >= MB) return `${Math.round(bytes / MB)} MB`;
  return `${Math.round(bytes / KB)} KB`;
}
