import { StringDecoder } from 'node:string_decoder';

const KEPT_BYTES = 4096;
const KEPT_LINES = 10;
const LONGEST_LINE = 4096;

/** A progress bar redraws its line with carriage returns; only the last drawing counts. */
const lastDrawing = (line: string): string => line.split('\r').findLast((drawing) => drawing !== '') ?? '';

/** The end of a stream of any length. */
export class LastLines {
  private bytes = Buffer.alloc(0);

  add(bytes: Buffer): void {
    this.bytes = Buffer.concat([this.bytes, bytes.subarray(-KEPT_BYTES)]).subarray(-KEPT_BYTES);
  }

  lines(): string[] {
    const lines = this.bytes.toString().split('\n').map(lastDrawing);
    return lines.filter((line) => line.trim() !== '').slice(-KEPT_LINES);
  }
}

/** Cuts a stream into lines, and a line without end into pieces. */
export class LineSplitter {
  private readonly decoder = new StringDecoder();
  private rest = '';

  add(bytes: Buffer): string[] {
    const lines = (this.rest + this.decoder.write(bytes)).split('\n');
    this.rest = lines.pop() ?? '';
    if (this.rest.length > LONGEST_LINE) {
      lines.push(this.rest);
      this.rest = '';
    }
    return lines.map(lastDrawing);
  }

  end(): string[] {
    const rest = this.rest + this.decoder.end();
    this.rest = '';
    return rest === '' ? [] : [lastDrawing(rest)];
  }
}
