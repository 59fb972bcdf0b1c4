import type { Server } from '../config/settings/infra.js';

/** What an address reads while it is not known. */
export const PLACEHOLDER_ADDRESS = '127.0.0.1';

/** An address that a server does not have is empty. */
export interface Addresses {
  pub: string;
  priv: string;
  /** False where the server is still to be made, or nobody was asked. */
  known: boolean;
  /** Device paths, by the name of the storage. */
  devices?: { name: string; device: string }[];
}

export interface AddressBook {
  addressesOf(server: Server): Addresses;
  /** Changes whenever an address may have. */
  readonly revision: number;
}

/** With no network, only what the settings say is known. */
export const offlineAddresses: AddressBook = {
  revision: -1,
  addressesOf({ account, settings }) {
    const isStatic = !account.type.traits.ownsServers;
    const read = (value: unknown): string =>
      typeof value === 'string' ? value : value === undefined && isStatic ? '' : PLACEHOLDER_ADDRESS;
    const written = [settings.network_public_ip, settings.network_private_ip];
    const known = isStatic && written.every((value) => typeof value !== 'object');
    return { pub: read(written[0]), priv: read(written[1]), known };
  },
};

/** A server that does not exist has no address, unless it is about to be made. */
export function withoutPlaceholders(book: AddressBook, isComing: (server: Server) => boolean): AddressBook {
  return {
    get revision() {
      return book.revision;
    },
    addressesOf(server) {
      const addresses = book.addressesOf(server);
      return addresses.known || isComing(server) ? addresses : { pub: '', priv: '', known: true };
    },
  };
}
