import { Body, Controller, Get, Param, Post, Query, Res, StreamableFile } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { UserDirectory } from '../../auth/user-directory.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import { DefinitionsExport } from '../definitions/export-definitions.js';
import { importDefinitions } from '../definitions/import-definitions.js';
import { Caller, Who } from '../http/caller.js';
import { streamedView } from '../http/listing.js';
import { Operation } from '../http/operation.js';
import { flag } from '../input.js';
import { Nodes } from '../nodes.js';

const EXPORT = z.object({ for_rabbitmq: flag.default(false) });
const IMPORT = z.object({
  report: flag.default(false),
  dry_run: flag.default(false),
  partial: flag.default(false),
});

@Controller('api/definitions')
export class DefinitionsController {
  constructor(
    private readonly current: CurrentBroker,
    private readonly directory: UserDirectory,
    private readonly nodes: Nodes,
  ) {}

  @Get(['', ':vhost'])
  @Operation('Export definitions', { role: 'administrator', query: EXPORT })
  export(
    @Who() caller: Caller,
    @Param('vhost') vhost: string | undefined,
    @Query() query: z.output<typeof EXPORT>,
  ): Promise<StreamableFile> {
    const definitions = new DefinitionsExport(query.for_rabbitmq);
    const { topology } = this.current.require();
    // No edit may come between its parts, or a binding could name a queue that the file lacks.
    return topology
      .edit(() =>
        vhost === undefined
          ? definitions.ofAll(topology, this.directory, this.nodes.clusterName)
          : definitions.ofVhost(caller.vhost(vhost)),
      )
      .then(streamedView);
  }

  @Post(['', ':vhost'])
  @Operation('Import definitions, by default whole or not at all', {
    role: 'administrator',
    query: IMPORT,
    body: z.looseObject({}),
    carries: 'definitions',
    status: 204,
  })
  async import(
    @Who() caller: Caller,
    @Param('vhost') vhost: string | undefined,
    @Query() { report, dry_run: isDryRun, partial: isPartial }: z.output<typeof IMPORT>,
    @Body() body: unknown,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const into = vhost === undefined ? undefined : caller.vhost(vhost).name;
    const { topology } = this.current.require();
    const { notices, refused } = await importDefinitions(topology, this.directory, body, {
      into,
      isDryRun,
      isPartial,
    });
    void (report || isDryRun || isPartial
      ? reply.status(200).send({ notices, ...(isPartial && { refused }) })
      : reply.status(204).send());
  }
}
