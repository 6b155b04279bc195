import type { FieldTable } from '../../../codec/field-table.js';
import type { Acceptance } from '../flow/acceptance.js';
import type { MemoryAccount } from '../flow/memory-account.js';
import { MIB } from '../limits.js';

const MAX_STORE_BYTES = 512 * MIB;
/** A store may hold this much whatever the others do, so that retained messages cannot crowd out sessions. */
const GUARANTEED_STORE_BYTES = 4 * MIB;
/** What holding a record costs beside its bytes, roughly. */
export const RECORD_OVERHEAD_BYTES = 512;

/** Says whether a store that holds `bytes` may change by `growth`. */
export function storeMayGrow(memory: MemoryAccount, bytes: number, growth: number): boolean {
  if (growth <= 0 || bytes + growth <= GUARANTEED_STORE_BYTES) return true;
  return bytes + growth <= MAX_STORE_BYTES && memory.admits('plugins', growth);
}

/** The user of a store, for whom its node holds names. */
export interface Holder {
  /** Asked after each task. A name that is not kept is free again. */
  keeps(name: string): boolean;
  /** Another node wants the name, and gets it once this resolves. */
  surrender(name: string, request: string): Promise<void>;
}

/**
 * A durable map that every node has in memory, and names that one node at a time can hold, to settle who
 * may change what. A node's names are free when it dies. A single broker holds them all.
 */
export interface SharedStore {
  /** The listener is called when the copy in memory takes a change that another node made. */
  onChangeElsewhere(listener: (key: string) => void): void;

  keys(): Iterable<string>;
  get(key: string): FieldTable | undefined;
  set(key: string, value: FieldTable): Acceptance;
  delete(key: string): Acceptance;
  /** Deletes it, unless another node has replaced it meanwhile. */
  expire(key: string): void;
  /** Resolves once memory has every change that was stored before the call. */
  refresh(): Promise<void>;

  /** Without a holder that keeps it, a name is free again after each task. */
  addHolder(holder: Holder): void;
  /**
   * Runs `task` while this node holds the name, and has all that earlier holders stored. `request` is called
   * before another node is asked for the name; it may throw, and what it returns goes to that node.
   */
  holding<Result>(
    name: string,
    task: () => Promise<Result>,
    request?: () => Promise<string>,
  ): Promise<Result>;
  /** Like `holding`, for each of the names that no node holds. */
  holdingFree(names: readonly string[], task: (name: string) => Promise<unknown>): Promise<void>;
  /** Frees the name if its holder no longer keeps it. */
  review(name: string): void;
}

/** The part of a store that settles which node does a job. */
export type SharedNames = Pick<SharedStore, 'addHolder' | 'holdingFree' | 'review'>;

/** Where plugins keep their state. */
export interface SharedStores {
  /** Creates it if it is missing. */
  open(vhost: string, name: string): Promise<SharedStore>;
  /** For a user that keeps no records, so that a single broker stores nothing. */
  openNames(vhost: string, name: string): Promise<SharedNames>;
  vhostsWith(name: string): string[];
  /** Resolves once this node's changes so far are stored, with `false` if they never will be. */
  synced(): Promise<boolean>;
  /** The listener is called when a node has left, and its names are free. */
  onVacancy(listener: () => void): void;
}
