import { Column, Entity, PrimaryColumn } from './entity-decorators.js';

/** Regular expressions over the names of queues and exchanges. */
@Entity('permissions')
export class PermissionEntity {
  @PrimaryColumn('text') username!: string;
  @PrimaryColumn('text') vhost!: string;
  @Column('text') configure!: string;
  @Column('text') write!: string;
  @Column('text') read!: string;
  @Column('text') look!: string;
}
