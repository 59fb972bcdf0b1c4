import type { Server } from '../config/settings/infra.js';
import { childOf, entriesOf } from '../config/yaml/tree.js';

/** What an address reads while it is not known. */
export const PLACEHOLDER_ADDRESS = '127.0.0.1';

/** An address that a server does not have is empty. */
export interface Addresses {
  pub: string;
  priv: string;
  /** False where the server is still to be made, or nobody was asked. */
  known: boolean;
  /** The server's id at its provider. */
  id?: string;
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
    const read = (value: unknown): string => {
      if (typeof value === 'string') return value;
      return value === undefined && isStatic ? '' : PLACEHOLDER_ADDRESS;
    };
    const { network_public_ip: pub, network_private_ip: priv } = settings;
    return { pub: read(pub), priv: read(priv), known: isStatic && typeof pub !== 'object' && typeof priv !== 'object' };
  },
};

/** Shows an address that is not known as `mark`, in place of one that looks real. */
export function withMarks(book: AddressBook, mark: string): AddressBook {
  return {
    get revision() {
      return book.revision;
    },
    addressesOf(server) {
      const addresses = book.addressesOf(server);
      if (addresses.known) return addresses;
      // A machine that is still being made has empty addresses.
      const standIns = server.account.type.traits.ownsServers ? [PLACEHOLDER_ADDRESS, ''] : [PLACEHOLDER_ADDRESS];
      const show = (address: string): string => (standIns.includes(address) ? mark : address);
      const written = entriesOf(server.settings.storages).map(([, storage]) => String(childOf(storage, 'name')));
      const devices = addresses.devices ?? written.map((name) => ({ name, device: mark }));
      return { ...addresses, pub: show(addresses.pub), priv: show(addresses.priv), devices };
    },
  };
}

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
