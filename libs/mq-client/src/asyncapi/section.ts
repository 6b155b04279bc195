/** One of the document's maps. It gives each thing one entry, under a key that AsyncAPI allows and that no other has. */
export class Section<Entry extends object = Record<string, unknown>> {
  private readonly entries = new Map<string, Entry>();
  private readonly keys = new Map<unknown, string>();

  /** `path` is the map's place in the document, such as `#/channels`. */
  constructor(private readonly path: string) {}

  /** `create` runs only for a new `identity`. It may add other entries, which may refer to this one. */
  add(identity: unknown, name: string, create: (ref: string) => Entry): { key: string; $ref: string } {
    let key = this.keys.get(identity);
    if (key === undefined) {
      key = this.freeKey(name);
      this.keys.set(identity, key);
      this.entries.set(key, {} as Entry);
      this.entries.set(key, create(`${this.path}/${key}`));
    }
    return { key, $ref: `${this.path}/${key}` };
  }

  get(key: string): Entry {
    return this.entries.get(key)!;
  }

  toJSON(): Record<string, Entry> {
    return Object.fromEntries(this.entries);
  }

  private freeKey(name: string): string {
    const stem = name.replace(/[^a-z\d-]+/gi, '_').replace(/^_|_$/g, '') || 'unnamed';
    let key = stem;
    for (let count = 2; this.entries.has(key); count++) key = `${stem}_${count}`;
    return key;
  }
}
