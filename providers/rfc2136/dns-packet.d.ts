// The codecs for single fields, which the package's published types leave out. Its version is pinned for that reason.

declare module 'dns-packet' {
  interface Codec<Value> {
    encode(value: Value): Buffer;
    /** `bytes` is how many the last call has read. */
    decode: ((message: Buffer, offset: number) => Value) & { bytes: number };
  }

  /** Those for a record's data read and write its length too. */
  const codecs: {
    name: Codec<string>;
    a: Codec<string>;
    aaaa: Codec<string>;
    cname: Codec<string>;
    txt: Codec<Buffer[]>;
    mx: Codec<{ preference: number; exchange: string }>;
    caa: Codec<{ flags: number; tag: string; value: string }>;
    srv: Codec<{ priority: number; weight: number; port: number; target: string }>;
  };
  export default codecs;
}

declare module 'dns-packet/types.js' {
  const types: { toString(type: number): string; toType(name: string): number };
  export default types;
}
