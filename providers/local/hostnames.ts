// Which folder holds which hostname. A renamed server stays in its folder, since its processes and files hold that path.
import { basename, join } from 'node:path';
import { listFolder } from './files.js';
import { ServerFolder, type ServerRecord } from './folder.js';

/** No hostname ends like this. */
const NUMBER = /\+\d+$/;

export function serverFolders(root: string): ServerFolder[] {
  return listFolder(root).flatMap((entry) => (entry.isDirectory() ? new ServerFolder(join(root, entry.name)) : []));
}

export function hostnameIn(folder: ServerFolder, record: ServerRecord | undefined): string {
  return record?.renamed ? record.hostname : basename(folder.path).replace(NUMBER, '');
}

/** The folder of the server with this hostname, if there is one. */
export function findFolder(root: string, hostname: string): ServerFolder | undefined {
  const folders = serverFolders(root);
  const holdsIt = (folder: ServerFolder): boolean => hostnameIn(folder, folder.read()) === hostname;
  // Look in the usual place first, which spares reading every record.
  return folders.find((folder) => basename(folder.path) === hostname && holdsIt(folder)) ?? folders.find(holdsIt);
}

/** The folder that the server has, or would get: HOSTNAME, or HOSTNAME+2 and so on where a renamed server has that. */
export function folderFor(root: string, hostname: string): ServerFolder {
  const found = findFolder(root, hostname);
  if (found) return found;
  let folder = new ServerFolder(join(root, hostname));
  for (let number = 2; folder.read()?.renamed; number++) folder = new ServerFolder(join(root, `${hostname}+${number}`));
  return folder;
}
