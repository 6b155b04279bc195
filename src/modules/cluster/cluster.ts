import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Certificates } from '../../common/certificates.js';
import type { Clock } from '../../common/clock.js';
import type { UserDirectory } from '../auth/user-directory.js';
import type { Log } from '../../common/log.js';
import type { BrokerSettings } from '../../environment.js';
import { preconditionFailed } from '../broker/broker-error.js';
import type { Backend } from '../broker/ports/backend.js';
import type { MessageFiles } from '../storage/messages/message-files.js';
import { FactEntity } from '../storage/metadata/fact.entity.js';
import { MetadataDatabase } from '../storage/metadata/metadata-database.js';
import { TypeormTopologyStore } from '../storage/metadata/typeorm-topology-store.js';
import { UserEntity } from '../storage/metadata/user.entity.js';
import { ClusterNode } from './cluster-node.js';
import type { NodeOptions } from './node-parts.js';
import type { DatabaseDriver } from './database/database.js';
import { prepareDatabase } from './database/prepare.js';
import { deriveKeys } from './links/authenticate.js';
import { LinkTransport } from './links/link-transport.js';
import type { Network } from './links/network.js';
import { SharedLogins } from './shared/shared-logins.js';
import { VERSIONS, type Versions } from './versions.js';

export const NODE_FACT = 'clusterNode';
export const IMPORT_FACT = 'importUnderWay';

/** One process's membership of a cluster, which outlasts the leases that it takes. */
export class Cluster implements Backend {
  /** The node of the latest lease. */
  node: ClusterNode | undefined = undefined;
  /** These two are set once the database is open. */
  id: string | undefined = undefined;
  logins: SharedLogins | undefined = undefined;
  private options: NodeOptions | undefined = undefined;
  /** The `meta.db` of a node only locks the data directory, and says whose that is. */
  private readonly local: MetadataDatabase;

  constructor(
    private readonly settings: BrokerSettings,
    private readonly clock: Clock,
    private readonly network: Network,
    private readonly driver: DatabaseDriver,
    private readonly log: Log,
    /** It is opened on the cluster's database, in place of `meta.db`. */
    private readonly metadata: MetadataDatabase,
    /** They hold the queues that are not replicated. */
    private readonly files: MessageFiles,
    private readonly users: UserDirectory,
    private readonly certificates: Certificates,
    private readonly standIns: { readonly versions?: Versions },
  ) {
    this.local = new MetadataDatabase(settings.dataDir);
  }

  async open(setUp: () => Promise<void>): Promise<void> {
    const { settings, clock, log, local, metadata, users } = this;
    const tls = settings.clusterTls ? this.certificates : undefined;
    // Files that cannot be used stop the start before the database is touched.
    tls?.options();
    const database = this.driver.databaseAt(settings.clusterUrl!);
    await local.open();
    if (await local.transaction((manager) => manager.exists(UserEntity))) {
      throw new Error(
        `${settings.dataDir} holds a single broker's data; give the node an empty directory, and see nestmq cluster_import`,
      );
    }
    const versions = this.standIns.versions ?? VERSIONS;
    const openMetadata = async (): Promise<void> => {
      await metadata.openOn(database.dataSourceOptions);
      if (await metadata.transaction((manager) => manager.existsBy(FactEntity, { name: IMPORT_FACT })))
        throw new Error('an import into it has not finished; run nestmq cluster_import again');
      await setUp();
    };
    const id = await prepareDatabase(
      database,
      settings.clusterTrustDurability,
      openMetadata,
      settings.nodeName,
      versions,
    );
    const directory = await claimDirectory(local, id, settings);
    const keys = await deriveKeys(id, settings.clusterSecret!, settings.clusterPreviousSecret);
    this.id = id;
    this.logins = new SharedLogins(id, database, clock);
    this.options = {
      name: settings.nodeName,
      directory,
      verifier: keys.verifier,
      versions,
      listen: { host: settings.host, port: settings.clusterPort },
      advertise: advertised(settings),
      clock,
      log,
      database,
      needsStandby: !settings.clusterTrustDurability,
      transport: new LinkTransport(this.network, clock, keys.link, tls),
      definitions: new TypeormTopologyStore(metadata),
      reloadUsers: () => users.open(),
    };
  }

  async join(lost: () => void): Promise<ClusterNode> {
    const node = await ClusterNode.join(this.options!, this.files.newStore(), lost);
    node.keepDrainOf(this.node);
    return (this.node = node);
  }

  checkReset(): never {
    throw preconditionFailed("a node cannot be reset; its data is the whole cluster's");
  }

  async close(): Promise<void> {
    this.logins?.close();
    await this.metadata.close();
    await this.local.close();
  }
}

function advertised({ clusterAdvertise: advertise, host }: BrokerSettings): NodeOptions['advertise'] {
  if (advertise === undefined)
    return { host: host === '0.0.0.0' || host === '::' ? hostname() : host, port: undefined };
  const url = new URL(`tcp://${advertise}`);
  return { host: url.hostname.replaceAll(/[[\]]/g, ''), port: url.port ? Number(url.port) : undefined };
}

/**
 * Resolves with the directory's id. It refuses another node's directory, from which local queues would open
 * empty.
 */
function claimDirectory(
  local: MetadataDatabase,
  cluster: string,
  { nodeName: name, dataDir }: BrokerSettings,
): Promise<string> {
  return local.transaction(async (manager) => {
    const fact = await manager.findOneBy(FactEntity, { name: NODE_FACT });
    const owner = (fact ? JSON.parse(fact.value) : { cluster, name, id: randomUUID() }) as Record<
      string,
      string
    >;
    if (owner.cluster !== cluster) throw new Error(`${dataDir} belongs to a node of another cluster`);
    if (owner.name !== name) throw new Error(`${dataDir} belongs to the node ${owner.name}`);
    if (!fact) await manager.insert(FactEntity, { name: NODE_FACT, value: JSON.stringify(owner) });
    return owner.id!;
  });
}
