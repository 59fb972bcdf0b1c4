// Finds the file of an image, and downloads it into the cache if need be.
import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream, existsSync, statSync } from 'node:fs';
import { mkdir, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { cacheFolder } from '../../src/base/cache-folder.js';
import { messageOf, ProvisioningError } from '../../src/base/errors/error.js';
import { Memo } from '../../src/base/memo.js';
import { resolvePath } from '../../src/base/text/path.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import type { Objection, ProviderContext } from '../../src/providers/provider.js';
import { imageNames, isPath } from './offers.js';
import { PINNED_IMAGES, type Download } from './pinned-images.js';
import { isAbandoned } from './store.js';

const OWN_PIN = "A distribution removes old builds after some months. Pin a current one under the account's `images`.";

export class Images {
  private readonly downloads = new Memo<Promise<string>>();
  private readonly cache = cacheFolder('images');

  constructor(private readonly context: ProviderContext) {}

  /** It downloads nothing. */
  objections(image: string | undefined): Objection[] {
    if (image === undefined) return [];
    if (isPath(image)) {
      const isFile = statSync(this.pathOf(image), { throwIfNoEntry: false })?.isFile();
      return isFile ? [] : [{ key: 'image', message: `The image ${this.pathOf(image)} is not a file` }];
    }
    const names = imageNames(this.context.settings).filter((name) => this.downloadOf(name));
    return unlessOffered('image', image, names, 'QEMU');
  }

  async file(image: string): Promise<string> {
    const [objection] = this.objections(image);
    if (objection) throw new ProvisioningError('unknown_image', objection.message, { hint: objection.hint });
    if (isPath(image)) return this.pathOf(image);
    return this.downloads.get(image, () => this.cached(image, this.downloadOf(image)!));
  }

  private pathOf(image: string): string {
    return resolvePath(this.context.infraFolder ?? '.', image);
  }

  private downloadOf(name: string): Download | undefined {
    return this.context.settings.images?.[name] ?? PINNED_IMAGES[name]?.[process.arch];
  }

  /** A file gets its name, the checksum, only once it has been verified. */
  private async cached(name: string, { url, checksum }: Download): Promise<string> {
    const file = join(this.cache, checksum.replace(':', '-'));
    if (existsSync(file)) return file;
    await mkdir(this.cache, { recursive: true });
    for (const each of await readdir(this.cache))
      if (isAbandoned(each)) await rm(join(this.cache, each), { force: true });

    const { mirror } = this.context.settings;
    const source = mirror ? mirror.replace(/\/+$/, '') + new URL(url).pathname : url;
    const draft = join(this.cache, `draft.${process.pid}.${randomUUID()}`);
    try {
      await this.download(name, source, draft);
      const [algorithm = '', expected] = checksum.split(':');
      const hash = createHash(algorithm);
      await pipeline(createReadStream(draft), hash);
      const actual = hash.digest('hex');
      if (actual !== expected) {
        throw new ProvisioningError('image_unusable', `The download of ${name} has the wrong checksum`, {
          details: [`From ${withoutLogin(source)}`, `Expected ${checksum}`, `Got      ${algorithm}:${actual}`],
        });
      }
      await rename(draft, file);
      return file;
    } finally {
      await rm(draft, { force: true });
    }
  }

  private async download(name: string, url: string, file: string): Promise<void> {
    const { operator, signal } = this.context;
    const shown = withoutLogin(url);
    operator.warn(`Downloading the image ${name} from ${shown}. It is kept in ${this.cache}`);
    let hint = "Check the network, or set the account's `mirror`.";
    try {
      // fetch takes no login in a URL.
      const { username, password, href } = new URL(url);
      const login = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString('base64');
      const headers: Record<string, string> = username ? { authorization: `Basic ${login}` } : {};
      const reply = await fetch(href.replace(/\/\/[^/]*@/, '//'), { signal, headers });
      if (reply.status === 404) hint = OWN_PIN;
      if (!reply.ok || !reply.body) throw new Error(`HTTP ${reply.status}`);
      await pipeline(reply.body, createWriteStream(file));
    } catch (error) {
      signal.throwIfAborted();
      const reason = messageOf((error as Error).cause ?? error).replaceAll(url, shown);
      throw new ProvisioningError('image_unusable', `Cannot download ${name} from ${shown}: ${reason}`, { hint });
    }
  }
}

const withoutLogin = (url: string): string => url.replace(/\/\/[^/]*@/, '//').replace(/\?.*/, '');
