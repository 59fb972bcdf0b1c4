import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { compileFunction } from 'node:vm';
import type * as MiniJinja from 'minijinja-js';
import { LIMITS } from '../base/limits.js';

/** Node's types do not declare it. */
declare const WebAssembly: { Module: new (bytes: Buffer) => object; Instance: unknown };

const PAGE_BYTES = 65_536;
const HEADER_BYTES = 8;
const MEMORY_SECTION = 5;

/**
 * Loads a new instance of MiniJinja, which sets no limit on its memory and prints its crashes to the console.
 * Its loader is given a silent `console`, and a `WebAssembly` that adds the limit, so the process's own stay untouched.
 */
export function loadMiniJinja(): typeof MiniJinja {
  const require = createRequire(import.meta.url);
  const file = require.resolve('minijinja-js');
  const { Module, Instance } = WebAssembly;
  class LimitedModule extends Module {
    constructor(bytes: Buffer) {
      super(withMemoryLimit(bytes, LIMITS.templateMemoryBytes / PAGE_BYTES));
    }
  }
  const exports = {} as typeof MiniJinja;
  const scope = {
    module: { exports },
    exports,
    require,
    __dirname: dirname(file),
    console: { error: () => undefined },
    WebAssembly: { Module: LimitedModule, Instance },
  };
  const loader = compileFunction(readFileSync(file, 'utf8'), Object.keys(scope), { filename: file });
  Reflect.apply(loader, undefined, Object.values(scope));
  return exports;
}

/** A copy of a WebAssembly binary whose memory has a maximum. Each section is an id, a size, and that many bytes. */
function withMemoryLimit(binary: Buffer, pages: number): Buffer {
  let start = HEADER_BYTES;
  while (binary.readUInt8(start) !== MEMORY_SECTION) {
    const size = readLeb128(binary, start + 1);
    start = size.end + size.value;
  }
  // The section holds the number of memories, whether the first has a maximum, its minimum, and then that maximum.
  const size = readLeb128(binary, start + 1);
  const minimum = readLeb128(binary, size.end + 2);
  const limits = [1, 1, ...toLeb128(minimum.value), ...toLeb128(pages)];
  const section = Buffer.from([MEMORY_SECTION, limits.length, ...limits]);
  return Buffer.concat([binary.subarray(0, start), section, binary.subarray(size.end + size.value)]);
}

/** LEB128 stores a number in seven bits a byte, lowest first. The eighth bit says that another byte follows. */
function readLeb128(bytes: Buffer, start: number): { value: number; end: number } {
  const byte = bytes.readUInt8(start);
  if (byte < 128) return { value: byte, end: start + 1 };
  const rest = readLeb128(bytes, start + 1);
  return { value: (byte % 128) + rest.value * 128, end: rest.end };
}

function toLeb128(value: number): number[] {
  return value < 128 ? [value] : [128 + (value % 128), ...toLeb128(Math.floor(value / 128))];
}
