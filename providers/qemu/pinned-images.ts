export interface Download {
  url: string;
  /** `sha256:` or `sha512:`, and the digits. */
  checksum: string;
}

const debian = (codename: string, version: number, processor: string): string =>
  `https://cloud.debian.org/images/cloud/${codename}/20260712-2537/debian-${version}-genericcloud-${processor}-20260712-2537.qcow2`;
const ubuntu = (processor: string): string =>
  `https://cloud-images.ubuntu.com/releases/noble/release-20260705/ubuntu-24.04-server-cloudimg-${processor}.img`;

export const DEFAULT_IMAGE = 'debian-13';

/** The distributions' own cloud images, by name and by Node's name for the processor. */
export const PINNED_IMAGES: Record<string, Record<string, Download | undefined>> = {
  'debian-12': {
    x64: {
      url: debian('bookworm', 12, 'amd64'),
      checksum:
        'sha512:6c2607f1846ee86040830c87d0b723f0967da3e884ea4673d9db4aa8eee13a4b7c663524bfa42082c16fc6919f3aa1bf425c004d07ff06c53a319ad0c42647bb',
    },
    arm64: {
      url: debian('bookworm', 12, 'arm64'),
      checksum:
        'sha512:52eb678130e85a9bf9f3cf4f7181e060fa60a5db45373717474c5ff9305645c5e6cab8b05ca042bcfa7921d2ca29cf9fd2e815f75abe2d168557ad7207af127b',
    },
  },
  'debian-13': {
    x64: {
      url: debian('trixie', 13, 'amd64'),
      checksum:
        'sha512:7ae53e9dbee282bfc16f289dec483dde3a8598769c38a267948310f7a2a52c662620198603bc52c142627efba379863d16079698a10b34102d55bcedd40e8d32',
    },
    arm64: {
      url: debian('trixie', 13, 'arm64'),
      checksum:
        'sha512:8543d795f2fde630eb66c492f245a8c1da19dedc636e0a8e7b3d0f95920e1a05aa911ef2d82d177d41cc53ced5fccbd2a3945d07fa5e15018914c4d864bb07ed',
    },
  },
  'ubuntu-24.04': {
    x64: { url: ubuntu('amd64'), checksum: 'sha256:ffe6203da54deeb6db5d2a98a83f9ec8e55f149d3f7ba622e1abe5fa966ee3d6' },
    arm64: {
      url: ubuntu('arm64'),
      checksum: 'sha256:7df0201546f75b8bcc1044594c806c35749421ad3c9bc1be2a3ab806cfae39cc',
    },
  },
};
