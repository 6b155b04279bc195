import { Injectable } from '@nestjs/common';
import type { EntityManager } from 'typeorm';
import type { StoredUsers, UserChange, UserStore } from '../../auth/user-store.js';
import type { TopologyChange } from '../../broker/ports/topology-store.js';
import { FactEntity } from './fact.entity.js';
import { MetadataDatabase } from './metadata-database.js';
import { PermissionEntity } from './permission.entity.js';
import { TopicPermissionEntity } from './topic-permission.entity.js';
import { writeTopologyChanges } from './typeorm-topology-store.js';
import { UserEntity } from './user.entity.js';
import { VhostEntity } from './vhost.entity.js';

/** Deleting every user must not bring the first one back, so seeding is recorded apart from the users. */
const SEEDED = 'firstUserCreated';

@Injectable()
export class TypeormUserStore implements UserStore {
  constructor(private readonly database: MetadataDatabase) {}

  load(seed: (vhosts: readonly string[]) => Promise<readonly UserChange[]>): Promise<StoredUsers> {
    return this.database.transaction(async (manager) => {
      if (!(await manager.existsBy(FactEntity, { name: SEEDED }))) {
        const vhosts = await manager.find(VhostEntity);
        for (const change of await seed(vhosts.map(({ name }) => name))) await write(manager, change);
        await manager.insert(FactEntity, { name: SEEDED, value: 'true' });
      }
      return {
        users: await manager.find(UserEntity),
        permissions: await manager.find(PermissionEntity),
        topicPermissions: await manager.find(TopicPermissionEntity),
      };
    });
  }

  apply(changes: readonly UserChange[], topologyChanges: readonly TopologyChange[]): Promise<void> {
    return this.database.transaction(async (manager) => {
      await writeTopologyChanges(manager, topologyChanges);
      for (const change of changes) await write(manager, change);
    });
  }

  clear(): Promise<void> {
    return this.database.transaction(async (manager) => {
      for (const entity of [PermissionEntity, TopicPermissionEntity, UserEntity])
        await manager.createQueryBuilder().delete().from(entity).execute();
      await manager.delete(FactEntity, { name: SEEDED });
    });
  }
}

async function write(manager: EntityManager, change: UserChange): Promise<void> {
  if ('permission' in change) {
    const { username, vhost } = change.permission;
    if (change.action === 'put')
      await manager.upsert(PermissionEntity, { ...change.permission }, ['username', 'vhost']);
    else await manager.delete(PermissionEntity, { username, vhost });
  } else if ('topicPermission' in change) {
    const { username, vhost, exchange } = change.topicPermission;
    const key = { username, vhost, exchange };
    if (change.action === 'put')
      await manager.upsert(TopicPermissionEntity, { ...change.topicPermission }, Object.keys(key));
    else await manager.delete(TopicPermissionEntity, key);
  } else if (change.action === 'put') await manager.upsert(UserEntity, { ...change.user }, ['name']);
  else {
    for (const entity of [PermissionEntity, TopicPermissionEntity])
      await manager.delete(entity, { username: change.user.name });
    await manager.delete(UserEntity, { name: change.user.name });
  }
}
