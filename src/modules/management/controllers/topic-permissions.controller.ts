import { Body, Controller, Delete, Get, Param, Put, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import type { z } from 'zod';
import { UserDirectory } from '../../auth/user-directory.js';
import type { TopicPermissionRecord } from '../../auth/user-store.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import { quote } from '../../broker/quote.js';
import { TOPIC_PERMISSION } from '../definitions/schemas.js';
import { found } from '../http/api-error.js';
import { Caller, Who } from '../http/caller.js';
import { LIST, listing, type ListQuery } from '../http/listing.js';
import { answerPut, Operation } from '../http/operation.js';
import { topicPermissionView } from '../views/access.js';
import type { View } from '../views/fields.js';

const role = 'administrator';

interface Path {
  readonly user: string;
  readonly vhost: string;
  readonly exchange?: string;
}

@Controller('api')
export class TopicPermissionsController {
  constructor(
    private readonly current: CurrentBroker,
    private readonly directory: UserDirectory,
  ) {}

  @Get(['topic-permissions', 'users/:user/topic-permissions', 'vhosts/:vhost/topic-permissions'])
  @Operation('List topic permissions', { role, query: LIST })
  list(
    @Who() caller: Caller,
    @Param() { user, vhost }: Partial<Path>,
    @Query() query: ListQuery,
  ): Promise<StreamableFile> {
    if (user !== undefined) found(this.directory.users.get(user), 'user', user);
    if (vhost !== undefined) caller.vhost(vhost);
    const wanted = [...this.directory.topicPermissions.records()].filter(
      (each) => (user ?? each.username) === each.username && (vhost ?? each.vhost) === each.vhost,
    );
    return listing(wanted, query, topicPermissionView);
  }

  @Get(['topic-permissions/:vhost/:user', 'topic-permissions/:vhost/:user/:exchange'])
  @Operation("A user's topic permissions in a virtual host", { role })
  ofUser(@Param() path: Path): View[] {
    return this.at(path).map(topicPermissionView);
  }

  @Put('topic-permissions/:vhost/:user')
  @Operation('Set the routing keys that a user may use on one exchange', {
    role,
    body: TOPIC_PERMISSION,
    status: 201,
  })
  async put(
    @Param() { user, vhost }: Path,
    @Body() body: z.output<typeof TOPIC_PERMISSION>,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const { directory } = this;
    const { topology, context } = this.current.require();
    const existed = !!directory.topicPermissions.of(user, vhost)?.size;
    await topology.edit(() => {
      if (!directory.users.has(user)) throw preconditionFailed(`no user ${quote(user)}`);
      if (!topology.vhosts.has(vhost)) throw preconditionFailed(`no vhost ${quote(vhost)}`);
      context.coordinator.requireEverywhere('topic permissions');
      return directory.commit([{ action: 'put', topicPermission: { username: user, vhost, ...body } }]);
    });
    answerPut(reply, existed);
  }

  @Delete(['topic-permissions/:vhost/:user', 'topic-permissions/:vhost/:user/:exchange'])
  @Operation('Let a user use every routing key again, on all exchanges or on one', { role, status: 204 })
  clear(@Param() path: Path): Promise<void> {
    return this.current.require().topology.edit(() => {
      // As in RabbitMQ, it is no error if the user has them for other exchanges only.
      const cleared = this.at({ ...path, exchange: undefined }).filter(
        ({ exchange }) => (path.exchange ?? exchange) === exchange,
      );
      return this.directory.commit(cleared.map((topicPermission) => ({ action: 'remove', topicPermission })));
    });
  }

  private at({ user, vhost, exchange }: Path): TopicPermissionRecord[] {
    const records = [...(this.directory.topicPermissions.of(user, vhost)?.values() ?? [])]
      .map(({ record }) => record)
      .filter((record) => (exchange ?? record.exchange) === record.exchange);
    found(records[0], `topic permission in vhost ${quote(vhost)} for user`, user);
    return records;
  }
}
