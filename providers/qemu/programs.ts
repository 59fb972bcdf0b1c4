// QEMU's programs, and what differs between the computers that run them.
import { accessSync, constants, existsSync, readFileSync } from 'node:fs';
import { execa } from 'execa';
import type { AccountSettings } from '../../schemas/source/account.js';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { ApiError } from '../../src/providers/cloud/api-error.js';

export type Accelerator = NonNullable<AccountSettings['accelerator']>;

const IS_ARM = process.arch === 'arm64';
export const EMULATOR = IS_ARM ? 'qemu-system-aarch64' : 'qemu-system-x86_64';

/** The first with `-netdev stream`, which connects a server to the switch. */
const OLDEST_VERSION = '7.2';
const DEBIAN_ARM_FIRMWARE = '/usr/share/qemu-efi-aarch64/QEMU_EFI.fd';
const DEBIAN_PACKAGES = `qemu-utils ${IS_ARM ? 'qemu-system-arm qemu-efi-aarch64' : 'qemu-system-x86'}`;

const missing = (message: string): ProvisioningError =>
  new ProvisioningError('qemu_missing', message, {
    hint: `Install QEMU: "apt install ${DEBIAN_PACKAGES}", "dnf install qemu-kvm qemu-img" or "brew install qemu".`,
  });

export async function expectQemu(): Promise<void> {
  const [banner] = await Promise.all([run(EMULATOR, ['--version']), run('qemu-img', ['--version'])]);
  const [version = ''] = /\d+\.\d+/.exec(banner) ?? [];
  if (version.localeCompare(OLDEST_VERSION, 'en', { numeric: true }) < 0) {
    throw missing(`The qemu provider needs QEMU ${OLDEST_VERSION} or later, and ${EMULATOR} is ${version}`);
  }
}

/** Returns its standard output. */
export async function run(program: string, args: string[]): Promise<string> {
  const { failed, code, stdout, stderr } = await execa(program, args, { reject: false, stdin: 'ignore' });
  if (code === 'ENOENT') throw missing(`The qemu provider needs ${program}, which is not on PATH`);
  if (failed) throw new ApiError(/ lock/.test(stderr) ? 'busy' : 'refused', `${program} failed: ${stderr}`);
  return stdout;
}

/** The accelerator that works here. Where that is only `tcg`, `why` gives the reason. */
export async function findAccelerator(): Promise<{ accelerator: Accelerator; why?: string }> {
  if (process.platform === 'darwin') {
    const { stdout } = await execa('/usr/sbin/sysctl', ['-n', 'kern.hv_support'], { reject: false });
    return stdout === '1' ? { accelerator: 'hvf' } : { accelerator: 'tcg', why: 'this Mac has no HVF' };
  }
  // Some virtual machines have a /dev/kvm without these flags. A stock kernel hangs on it.
  const isCapable = existsSync('/dev/kvm') && (IS_ARM || /\b(vmx|svm)\b/.test(readFileSync('/proc/cpuinfo', 'utf8')));
  if (!isCapable) return { accelerator: 'tcg', why: 'this computer has no KVM' };
  try {
    accessSync('/dev/kvm', constants.R_OK | constants.W_OK);
    return { accelerator: 'kvm' };
  } catch {
    return { accelerator: 'tcg', why: 'you may not open /dev/kvm (join the group kvm)' };
  }
}

/** The flags for the board, the processor and the firmware. */
export function boardFlags(accelerator: Accelerator): string[] {
  const isEmulated = accelerator === 'tcg';
  if (IS_ARM) {
    const firmware = existsSync(DEBIAN_ARM_FIRMWARE) ? DEBIAN_ARM_FIRMWARE : 'edk2-aarch64-code.fd';
    return ['-machine', 'virt', '-cpu', isEmulated ? 'cortex-a72' : 'host', '-bios', firmware];
  }
  // This is x86-64-v2, the least that current systems run on. Each further feature makes the emulation slower.
  const processor = isEmulated ? 'qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt' : 'host';
  // With graphics=off the firmware writes to the console too. The display card stays, as some boot loaders need one.
  return ['-machine', 'q35,graphics=off', '-cpu', processor, '-vga', 'std'];
}
