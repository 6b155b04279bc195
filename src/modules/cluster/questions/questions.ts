import type { Clock } from '../../../common/clock.js';
import type { Broker } from '../../broker/broker.js';
import type { AlarmResource } from '../../broker/flow/flow.js';
import type { Question } from '../../broker/ports/questions.js';
import type { ClusterView } from '../cluster-view.js';
import type { ClusterQueue } from '../queues/cluster-queue.js';
import type { TopologyFeed } from '../topology-feed.js';
import { Admissions, USAGE } from './admissions.js';
import { CONSUMED } from './consumer-census.js';
import type { Inquiries } from './inquiries.js';
import { QueueStatuses, STATUSES } from './queue-statuses.js';

const JOINED: Question<null, never> = { topic: 'joined' };
/** The answer lists the alarms of the node's own resources. */
const PING: Question<null, AlarmResource> = { topic: 'ping' };

/** The other nodes that cannot take messages now, by name. */
export interface Unready {
  readonly silent: readonly string[];
  readonly alarms: ReadonlyMap<string, AlarmResource>;
}

/** What one node asks the others so that they act as one broker, and its own answers to them. */
export class Questions {
  readonly statuses: QueueStatuses;
  readonly admissions: Admissions;

  constructor(
    view: ClusterView,
    readonly inquiries: Inquiries,
    private readonly queues: ReadonlyMap<string, ClusterQueue>,
    private readonly feed: TopologyFeed,
    clock: Clock,
    private readonly broker: () => Broker,
  ) {
    this.statuses = new QueueStatuses(view, queues, this.inquiries, clock);
    this.admissions = new Admissions(view, this.inquiries, (key) => broker().connections.usage.of(key));
  }

  startAnswering(): void {
    const { hooks, flow } = this.broker().context;
    const { answerers } = hooks;
    answerers.set(STATUSES, (ids, give) => this.statuses.answer(ids, give));
    answerers.set(USAGE, (application, give) => give(this.admissions.answer(application)));
    answerers.set(CONSUMED, (id, give) => this.queues.get(id)?.isConsumedHere && give(true));
    answerers.set(JOINED, () => this.feed.refresh());
    answerers.set(PING, (_, give) => {
      for (const resource of flow.alarms) if (resource !== 'database') give(resource);
    });
  }

  async findUnready(): Promise<Unready> {
    const alarms = new Map<string, AlarmResource>();
    const silent = await this.inquiries.askOthers(PING, null, (resource, node) => alarms.set(node, resource));
    return { silent, alarms };
  }

  /** The others have to know of this node before it takes a client, or their lists and limits would miss that. */
  async introduce(): Promise<void> {
    await this.inquiries.askOthers(JOINED, null, () => undefined);
  }
}
