import type { TopicPermissionRecord } from '../../auth/user-store.js';
import { Column, Entity, PrimaryColumn } from './entity-decorators.js';

@Entity('topic_permissions')
export class TopicPermissionEntity implements TopicPermissionRecord {
  @PrimaryColumn('text') username!: string;
  @PrimaryColumn('text') vhost!: string;
  @PrimaryColumn('text') exchange!: string;
  @Column('text') write!: string;
  @Column('text') read!: string;
}
