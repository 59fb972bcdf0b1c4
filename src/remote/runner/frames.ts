/** Splits a byte stream at each `\nNONCE WORDS\n`. The bytes between two marks are passed on as they arrive. */
export class FrameReader {
  private readonly mark: Buffer;
  private held: Buffer = Buffer.alloc(0);

  constructor(
    nonce: string,
    private readonly onData: (bytes: Buffer) => void,
    private readonly onMark: (words: string) => void,
  ) {
    this.mark = Buffer.from(`\n${nonce} `);
  }

  add(chunk: Buffer): void {
    let bytes = this.held.length === 0 ? chunk : Buffer.concat([this.held, chunk]);
    for (;;) {
      const start = bytes.indexOf(this.mark);
      const end = start < 0 ? -1 : bytes.indexOf('\n', start + this.mark.length);
      const dataLength = start < 0 ? this.lengthBeforePartialMark(bytes) : start;
      if (dataLength > 0) this.onData(bytes.subarray(0, dataLength));
      if (end < 0) {
        this.held = Buffer.from(bytes.subarray(dataLength));
        return;
      }
      this.onMark(bytes.toString('utf8', start + this.mark.length, end));
      bytes = bytes.subarray(end + 1);
    }
  }

  /** The end of a chunk may be the start of a mark, and is then held back until the next chunk. */
  private lengthBeforePartialMark(bytes: Buffer): number {
    const from = Math.max(0, bytes.length - this.mark.length);
    const newline = bytes.subarray(from).lastIndexOf('\n');
    return newline < 0 ? bytes.length : from + newline;
  }
}
