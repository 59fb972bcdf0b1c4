// Describes build/version.js, which the build writes from package.json.
export const version: string;
