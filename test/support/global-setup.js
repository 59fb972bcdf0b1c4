import { execFileSync } from 'node:child_process';

/** The tests drive the built command, so it must match the source. */
export default function build() {
  execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
}
