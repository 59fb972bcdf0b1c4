import { execFileSync } from 'node:child_process';

/** The tests drive the built command, so it must match the source. */
export default function build() {
  // .ci/run builds once. It runs two suites at a time, and a second build would take the command away from one.
  if (process.env.PROVISIONING_TEST_BUILT) return;
  execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
}
