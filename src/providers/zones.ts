// The optional part of a provider that keeps records in DNS zones which exist already.

export const RECORD_TYPES = ['A', 'AAAA', 'CNAME', 'TXT', 'MX', 'CAA', 'SRV'] as const;

/** All records of one name and type. */
export interface RecordSet {
  /** Relative to its zone, in lower case and ASCII. `@` is the zone itself, and a wildcard starts with `*`. */
  name: string;
  /** A list may hold other types than `RECORD_TYPES`. */
  type: string;
  ttl: number;
  /**
   * Sorted. Host names are whole, in lower case, with no final dot, and IPv6 addresses are as short as they can be:
   * `10 mail.example.com`, `0 5 443 sip.example.com`, `0 issue "example.net"`. A TXT value is its text, whole and unquoted.
   */
  values: string[];
  /** For an A record that the provider resolves itself: the zone of the name that is then its only value. It has no TTL. */
  aliasZone?: string;
}

export interface ListedRecordSet extends RecordSet {
  /** The infra whose mark it carries, as `labelValue` writes its name. */
  owner?: string;
  /** Each other way in which it is not as the tool writes it, such as "it is proxied". */
  edits?: string[];
}

/**
 * The zones of one account, by their names in lower case and ASCII, with no final dot.
 * A write is one attempt. If it throws a transient error, the caller lists the zone again and decides anew.
 */
export interface Zones {
  /** How long its name servers may go on giving the old answer after a write. Default: not at all. */
  readonly delayMs?: number;
  /** Every set, whoever owns it, without the marks themselves. A mark whose set is gone is listed with no values. */
  list(zone: string): Promise<ListedRecordSet[]>;
  /** Makes the set as wanted, with this infra's mark. Where the provider can, it fails as busy unless `current` still holds. */
  put(zone: string, wanted: RecordSet, current: ListedRecordSet | undefined): Promise<void>;
  /** Removes the set and its mark. */
  delete(zone: string, current: ListedRecordSet): Promise<void>;
}
