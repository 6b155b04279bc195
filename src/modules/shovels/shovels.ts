import { Inject, Injectable } from '@nestjs/common';
import pLimit from 'p-limit';
import { errorMessage } from '../../common/error-message.js';
import { Log } from '../../common/log.js';
import { type BrokerSettings, SETTINGS } from '../../environment.js';
import type { Broker } from '../broker/broker.js';
import { Hooks } from '../broker/hooks.js';
import type { VirtualHost } from '../broker/topology/virtual-host.js';
import { LIST_SHOVELS, RESTART_SHOVEL, SHOVEL_COMPONENT } from './shovel-status.js';
import type { VhostShovels } from './vhost-shovels.js';

/** The shovels of this node. Until there is one, it loads no code and sets no timer. */
@Injectable()
export class Shovels {
  private broker: Broker | undefined = undefined;
  private readonly byVhost = new Map<VirtualHost, VhostShovels>();
  private readonly inTurn = pLimit(1);

  constructor(
    @Inject(SETTINGS) private readonly settings: BrokerSettings,
    private readonly log: Log,
    hooks: Hooks,
  ) {
    hooks.parameterObservers.add(({ component }) => component === SHOVEL_COMPONENT && this.update());
    hooks.observers.push(({ type }) => type === 'vhost.deleted' && this.byVhost.size > 0 && this.update());
    hooks.answerers.set(LIST_SHOVELS, (_, give) => {
      for (const { running } of this.byVhost.values())
        for (const shovel of running.values()) give(shovel.status);
    });
    hooks.answerers.set(RESTART_SHOVEL, async ({ vhost, name }, give) => {
      const found = this.broker?.topology.vhosts.get(vhost);
      if (found && (await this.byVhost.get(found)?.restart(name))) give(true);
    });
  }

  start(broker: Broker): void {
    this.broker = broker;
    this.update();
  }

  stop(): Promise<void> {
    this.broker = undefined;
    return this.inTurn(() => this.follow());
  }

  private update(): void {
    if (this.inTurn.pendingCount > 0) return;
    this.inTurn(() => this.follow()).catch((error: unknown) =>
      this.log.error(`Cannot start the shovels: ${errorMessage(error)}`),
    );
  }

  private async follow(): Promise<void> {
    const { broker, byVhost } = this;
    const gone = [...byVhost].filter(([vhost]) => broker?.topology.vhosts.get(vhost.name) !== vhost);
    await Promise.all(gone.map(([vhost, shovels]) => shovels.close().then(() => byVhost.delete(vhost))));
    if (!broker) return;
    for (const vhost of broker.topology.vhosts.values()) {
      if (!byVhost.has(vhost) && vhost.parameters.all(SHOVEL_COMPONENT).length > 0) {
        const { VhostShovels } = await import('./vhost-shovels.js');
        byVhost.set(vhost, new VhostShovels(vhost, broker, this.settings.nodeName));
      }
      byVhost.get(vhost)?.update();
    }
  }
}
