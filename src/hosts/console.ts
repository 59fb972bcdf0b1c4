// Reads what a booting server has written to its console.
import { stripVTControlCharacters } from 'node:util';
import { ProvisioningError } from '../base/errors/error.js';
import { oneLine } from '../base/text/printable.js';

const SHOWN_LINES = 20;

/** What the firmware, the boot loader, the kernel and the init system say when they have given up. */
const DEAD_ENDS = /No bootable (device|option)|grub rescue>|end Kernel panic|\(initramfs\)|You are in emergency mode/;

const FIRMWARE_START = /SeaBIOS \(version|UEFI firmware/;

/** An error if the boot has stopped for good. Only the latest boot on the console counts. */
export function bootFailure(console: string, isOff: boolean): ProvisioningError | undefined {
  const [words] = DEAD_ENDS.exec(stripVTControlCharacters(console).split(FIRMWARE_START).at(-1) ?? '') ?? [];
  if (!words && !isOff) return undefined;
  const reason = words ? `its console says "${words}"` : 'it has switched off';
  return new ProvisioningError('boot_failed', `it does not boot: ${reason}`, {
    hint: '`server restart` tries again, and `server replace` starts from the image.',
  });
}

/** The end of the console as details of an error. */
export function lastLines(console: string): string[] {
  const lines = stripVTControlCharacters(console)
    .split(/[\r\n]+/)
    .filter((line) => line.trim() !== '');
  return lines.length === 0 ? [] : ['The end of its console:', ...lines.slice(-SHOWN_LINES).map(oneLine)];
}
