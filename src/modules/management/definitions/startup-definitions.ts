import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { Inject, Injectable } from '@nestjs/common';
import { In } from 'typeorm';
import { errorMessage } from '../../../common/error-message.js';
import { Log } from '../../../common/log.js';
import { type BrokerSettings, SETTINGS } from '../../../environment.js';
import { UserDirectory } from '../../auth/user-directory.js';
import type { Topology } from '../../broker/topology/topology.js';
import { FactEntity } from '../../storage/metadata/fact.entity.js';
import { MetadataDatabase } from '../../storage/metadata/metadata-database.js';
import { parseJson } from '../parse-json.js';

/** The digest of the file that the cluster imported last. With a node's name, that of the file it last started with. */
const DIGEST_FACT = 'definitionsDigest';

/** The file that the setting `definitions` names. */
@Injectable()
export class StartupDefinitions {
  private hasJoined = false;

  constructor(
    @Inject(SETTINGS) private readonly settings: BrokerSettings,
    private readonly log: Log,
    private readonly users: UserDirectory,
    private readonly metadata: MetadataDatabase,
  ) {}

  /** Loads the code that `import` needs. */
  async preload(): Promise<void> {
    if (this.settings.definitions !== undefined) await import('./import-definitions.js');
  }

  async import(topology: Topology): Promise<void> {
    const { definitions: path, clusterUrl } = this.settings;
    if (path === undefined || this.hasJoined) return;
    const { importDefinitions } = await import('./import-definitions.js');
    try {
      const bytes = await readFile(path);
      const run = async (): Promise<unknown> =>
        importDefinitions(topology, this.users, await parseJson(bytes), { isStart: true });
      await (clusterUrl === undefined ? run() : this.unlessKnown(bytes, run));
    } catch (cause) {
      throw new Error(`cannot import the definitions in ${path}: ${errorMessage(cause)}`, { cause });
    }
  }

  /** Nodes come and go while their cluster runs, and must not undo what was changed since the import. */
  private async unlessKnown(bytes: Buffer, run: () => Promise<unknown>): Promise<void> {
    const { metadata, settings } = this;
    const value = createHash('sha256').update(bytes).digest('hex');
    const ownFact = `${DIGEST_FACT} ${settings.nodeName}`;
    const isKnown = await metadata.transaction((manager) =>
      manager.existsBy(FactEntity, { name: In([DIGEST_FACT, ownFact]), value }),
    );
    if (isKnown) this.log.log(`The cluster has imported ${settings.definitions} before, and does not again.`);
    else await run();
    const facts = (isKnown ? [ownFact] : [DIGEST_FACT, ownFact]).map((name) => ({ name, value }));
    await metadata.transaction((manager) => manager.upsert(FactEntity, facts, ['name']));
    this.hasJoined = true;
  }
}
