import type { Disk } from './disk.js';

const nothing = async (): Promise<void> => undefined;

function withOverrides(disk: Disk, overrides: Partial<Disk>): Disk {
  return {
    open: (path) => disk.open(path),
    read: (path, position, size) => disk.read(path, position, size),
    list: (path) => disk.list(path),
    makeDirectory: (path) => disk.makeDirectory(path),
    syncDirectory: (path) => disk.syncDirectory(path),
    rename: (from, to) => disk.rename(from, to),
    remove: (path) => disk.remove(path),
    freeBytes: (path) => disk.freeBytes(path),
    close: () => disk.close(),
    ...overrides,
  };
}

/** Skips every sync, for data that need not survive a crash. */
export function withoutSyncs(disk: Disk): Disk {
  return withOverrides(disk, {
    open: async (path) => ({ ...(await disk.open(path)), sync: nothing }),
    syncDirectory: nothing,
  });
}

/** Lets recovery run, and so report what it would find, without changing a byte. */
export function withoutWrites(disk: Disk, onRead: (bytes: number) => void): Disk {
  return withOverrides(disk, {
    open: async () => ({
      writeNow: () => undefined,
      write: nothing,
      writeUncached: async () => 0,
      truncate: nothing,
      sync: nothing,
      close: nothing,
    }),
    async read(path, position, size) {
      const bytes = await disk.read(path, position, size);
      onRead(bytes.length);
      return bytes;
    },
    makeDirectory: nothing,
    syncDirectory: nothing,
    rename: nothing,
    remove: nothing,
  });
}
